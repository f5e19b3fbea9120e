/* From GLSL, through cached SPIR-V, to a pipeline. Drivers cache their own machine code. */
#include "base/numbers.h"
#include "hal/vulkan/float_modes.h"
#include "hal/vulkan/objects.h"
#include "os/disk_cache.h"
#include "os/system.h"

#include <stdlib.h>
#include <string.h>

/* Part of the cache's key: change it with the options in `compile`. */
#define COMPILER_OPTIONS "Vulkan 1.1, unoptimised"

static disk_cache_key key_of(const hal_source *source) {
    /* shaderc has no call that gives its version. The build identifies a static one, and a shared
     * one can be replaced after that. */
    phrase shared = SHADERC_IS_SHARED
                        ? system_library_stamp((void (*)(void))shaderc_compiler_initialize)
                        : (phrase){""};
    const char *parts[] = {SHADERC_DIGEST, shared.text, COMPILER_OPTIONS, source->text};
    return disk_cache_key_of(parts, COUNT_OF(parts));
}

/* SPIR-V's optimiser takes forty times as long as the rest, and drivers repeat its work. */
static shaderc_compilation_result_t compile(vulkan_device *device, const hal_source *source) {
    if (!device->compiler) {
        device->compiler = shaderc_compiler_initialize();
    }
    shaderc_compile_options_t options = shaderc_compile_options_initialize();
    shaderc_compilation_result_t result = NULL;
    if (device->compiler && options) {
        shaderc_compile_options_set_target_env(options, shaderc_target_env_vulkan,
                                               shaderc_env_version_vulkan_1_1);
        result = shaderc_compile_into_spv(device->compiler, source->text, strlen(source->text),
                                          shaderc_compute_shader, source->name, "main", options);
    }
    shaderc_compile_options_release(options);
    return result;
}

static yk_status copy_code(shaderc_compilation_result_t result, void **code, size_t *bytes,
                           yk_failure *failure) {
    if (shaderc_result_get_compilation_status(result) != shaderc_compilation_status_success) {
        return FAIL(failure, YK_ERROR_DEVICE, "%s", shaderc_result_get_error_message(result));
    }
    *bytes = shaderc_result_get_length(result);
    *code = malloc(*bytes);
    if (!*code) {
        return FAIL_HOST_MEMORY(failure);
    }
    memcpy(*code, shaderc_result_get_bytes(result), *bytes);
    return YK_OK;
}

/* The caller frees `code`. */
static yk_status obtain_spirv(vulkan_device *device, const hal_source *source, void **code,
                              size_t *bytes, yk_failure *failure) {
    disk_cache_key key = key_of(source);
    *code = disk_cache_load(key, bytes);
    if (*code) {
        return YK_OK;
    }
    shaderc_compilation_result_t result = compile(device, source);
    if (!result) {
        return FAIL_HOST_MEMORY(failure);
    }
    yk_status status = copy_code(result, code, bytes, failure);
    shaderc_result_release(result);
    if (status == YK_OK) {
        disk_cache_store(key, *code, *bytes);
    }
    return status;
}

static yk_status create_layouts(VkDevice device, vulkan_program *program, yk_failure *failure) {
    VkDescriptorSetLayoutBinding bindings[HAL_MAX_BINDINGS];
    for (uint32_t i = 0; i < program->base.binding_count; i++) {
        bindings[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                     VK_SHADER_STAGE_COMPUTE_BIT};
    }
    VkDescriptorSetLayoutCreateInfo set = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                           .bindingCount = program->base.binding_count,
                                           .pBindings = bindings};
    VULKAN_CREATE(vkCreateDescriptorSetLayout, device, &set, program->bindings);
    VkPushConstantRange arguments = {VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                     HAL_MAX_ARGUMENTS * sizeof(uint32_t)};
    VkPipelineLayoutCreateInfo layout = {
        VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
        .setLayoutCount = 1,
        .pSetLayouts = &program->bindings,
        .pushConstantRangeCount = 1,
        .pPushConstantRanges = &arguments,
    };
    VULKAN_CREATE(vkCreatePipelineLayout, device, &layout, program->layout);
    return YK_OK;
}

static yk_status create_pipeline(const vulkan_device *owner, vulkan_program *program,
                                 const uint32_t *code, size_t bytes, uint32_t subgroup_size,
                                 yk_failure *failure) {
    VkDevice device = owner->handle;
    VkShaderModuleCreateInfo words = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                      .codeSize = bytes, .pCode = code};
    VkShaderModule module;
    VULKAN_TRY(vkCreateShaderModule, device, &words, NULL, &module);
    VkComputePipelineCreateInfo description = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = module, .pName = "main"},
        .layout = program->layout,
    };
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT pinned = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT,
        .requiredSubgroupSize = subgroup_size};
    if (subgroup_size > 0) {
        description.stage.pNext = owner->physical.pins_subgroups ? &pinned : NULL;
        description.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
    }
    VkResult result =
        vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &description, NULL, &program->pipeline);
    vkDestroyShaderModule(device, module, NULL);
    return vulkan_check(result, "vkCreateComputePipelines", failure);
}

yk_status vulkan_program_create(hal_program *base, const hal_source *source, yk_failure *failure) {
    vulkan_program *program = (vulkan_program *)base;
    vulkan_device *device = (vulkan_device *)base->device;
    TRY(create_layouts(device->handle, program, failure));
    void *compiled;
    size_t bytes;
    TRY(obtain_spirv(device, source, &compiled, &bytes, failure));
    uint32_t *code = compiled;
    yk_status status =
        float_modes_complete(&code, &bytes, device->physical.rounds_all_widths)
            ? create_pipeline(device, program, code, bytes, source->subgroup_size, failure)
            : FAIL_HOST_MEMORY(failure);
    free(code);
    return status;
}

void vulkan_program_destroy(hal_program *base) {
    const vulkan_program *program = (const vulkan_program *)base;
    VkDevice device = ((const vulkan_device *)base->device)->handle;
    vkDestroyPipeline(device, program->pipeline, NULL);
    vkDestroyPipelineLayout(device, program->layout, NULL);
    vkDestroyDescriptorSetLayout(device, program->bindings, NULL);
}
