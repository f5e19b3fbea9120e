/* Compiles GLSL kernels with RADV, for the GPU that RADV_FORCE_FAMILY names; none need be present.
 * Each line of the input has the size that a kernel's subgroups are pinned to, or 0; a space; and
 * its path. That ends in ".spv" for SPIR-V, so that a later shaderc than this build's can make it.
 * It gets a line of JSON: the compiler's statistics by their names, and "Assembly". */
#include "base/numbers.h"
#include "kernels/kernel.h"
#include "os/folder.h"
#include "os/input.h"

#include <jansson.h>
#include <shaderc/shaderc.h>
#include <vulkan/vulkan.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_RESULTS 64 /* statistics, or representations */

#define VULKAN(call) require((call) == VK_SUCCESS, #call " failed")
#define EXTENSION(device, name) ((PFN_##name)vkGetDeviceProcAddr(device, #name))

static void require(bool condition, const char *complaint) {
    if (!condition) {
        (void)fprintf(stderr, "amd_compiler: %s\n", complaint);
        exit(1);
    }
}

static bool offers(VkPhysicalDevice physical, const char *extension) {
    uint32_t count = 0;
    VULKAN(vkEnumerateDeviceExtensionProperties(physical, NULL, &count, NULL));
    VkExtensionProperties *all = calloc(count + 1, sizeof *all);
    require(all, "the host is out of memory");
    VULKAN(vkEnumerateDeviceExtensionProperties(physical, NULL, &count, all));
    bool found = false;
    for (uint32_t i = 0; i < count; i++) {
        found |= strcmp(all[i].extensionName, extension) == 0;
    }
    free(all);
    return found;
}

static VkDevice open_device(bool *has_matrices) {
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .apiVersion = VK_API_VERSION_1_3};
    VkInstanceCreateInfo about = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pApplicationInfo = &application};
    VkInstance instance;
    VkPhysicalDevice physical = VK_NULL_HANDLE;
    uint32_t count = 1;
    require(vkCreateInstance(&about, NULL, &instance) == VK_SUCCESS &&
                vkEnumeratePhysicalDevices(instance, &count, &physical) >= 0 && count == 1,
            "RADV offers no device; install mesa-vulkan-drivers");

    const char *extensions[] = {VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME,
                                "VK_KHR_cooperative_matrix"};
    *has_matrices = offers(physical, extensions[1]);
    /* RADV's compiler takes 16-bit types and matrices whether or not their features are enabled. */
    VkPhysicalDeviceSubgroupSizeControlFeaturesEXT sizes = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT,
        .subgroupSizeControl = VK_TRUE, .computeFullSubgroups = VK_TRUE};
    VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR features = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR, &sizes,
        .pipelineExecutableInfo = VK_TRUE};
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo wanted = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                 &features,
                                 .queueCreateInfoCount = 1,
                                 .pQueueCreateInfos = &queue,
                                 .enabledExtensionCount = *has_matrices ? 2 : 1,
                                 .ppEnabledExtensionNames = extensions};
    VkDevice device;
    VULKAN(vkCreateDevice(physical, &wanted, NULL, &device));
    return device;
}

/* One that fits every kernel. */
static VkPipelineLayout create_layout(VkDevice device) {
    VkDescriptorSetLayoutBinding buffers[KERNEL_MAX_BINDINGS];
    for (uint32_t i = 0; i < KERNEL_MAX_BINDINGS; i++) {
        buffers[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                    VK_SHADER_STAGE_COMPUTE_BIT};
    }
    VkDescriptorSetLayoutCreateInfo all = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                           .bindingCount = COUNT_OF(buffers), .pBindings = buffers};
    VkDescriptorSetLayout set;
    VULKAN(vkCreateDescriptorSetLayout(device, &all, NULL, &set));
    VkPushConstantRange words = {VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                 KERNEL_MAX_ARGUMENTS * sizeof(uint32_t)};
    VkPipelineLayoutCreateInfo both = {
        VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, NULL, 0, 1, &set, 1, &words};
    VkPipelineLayout layout;
    VULKAN(vkCreatePipelineLayout(device, &both, NULL, &layout));
    return layout;
}

static VkShaderModule load_module(VkDevice device, const void *spirv, size_t bytes) {
    VkShaderModuleCreateInfo code = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = bytes,
                                     .pCode = spirv};
    VkShaderModule module;
    VULKAN(vkCreateShaderModule(device, &code, NULL, &module));
    return module;
}

/* Unoptimised, as the library's are. */
static VkShaderModule compile_module(VkDevice device, shaderc_compiler_t compiler, const char *path,
                                     const char *source, size_t bytes) {
    shaderc_compilation_result_t spirv = shaderc_compile_into_spv(
        compiler, source, bytes, shaderc_compute_shader, path, "main", NULL);
    require(shaderc_result_get_compilation_status(spirv) == shaderc_compilation_status_success,
            shaderc_result_get_error_message(spirv));
    VkShaderModule module =
        load_module(device, shaderc_result_get_bytes(spirv), shaderc_result_get_length(spirv));
    shaderc_result_release(spirv);
    return module;
}

static VkShaderModule create_module(VkDevice device, shaderc_compiler_t compiler,
                                    const char *path) {
    input_file file;
    yk_failure failure;
    require(input_file_open(path, &file, &failure) == YK_OK, failure.message);
    char *content = malloc(file.bytes + 1);
    require(content, "the host is out of memory");
    require(input_file_read(&file, 0, content, file.bytes, &failure) == YK_OK, failure.message);
    VkShaderModule module = name_has_ending(path, ".spv")
                                ? load_module(device, content, file.bytes)
                                : compile_module(device, compiler, path, content, file.bytes);
    free(content);
    input_file_close(&file);
    return module;
}

static void add_statistics(json_t *facts, VkDevice device,
                           const VkPipelineExecutableInfoKHR *executable) {
    VkPipelineExecutableStatisticKHR found[MAX_RESULTS];
    uint32_t count = MAX_RESULTS;
    for (uint32_t i = 0; i < count; i++) {
        found[i] =
            (VkPipelineExecutableStatisticKHR){VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR};
    }
    VULKAN(
        EXTENSION(device, vkGetPipelineExecutableStatisticsKHR)(device, executable, &count, found));
    for (uint32_t i = 0; i < count; i++) {
        if (found[i].format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR) {
            json_object_set_new(facts, found[i].name, json_integer((json_int_t)found[i].value.u64));
        }
    }
}

static void add_assembly(json_t *facts, VkDevice device,
                         const VkPipelineExecutableInfoKHR *executable) {
    PFN_vkGetPipelineExecutableInternalRepresentationsKHR represent =
        EXTENSION(device, vkGetPipelineExecutableInternalRepresentationsKHR);
    VkPipelineExecutableInternalRepresentationKHR found[MAX_RESULTS];
    uint32_t count = MAX_RESULTS;
    for (uint32_t i = 0; i < count; i++) {
        found[i] = (VkPipelineExecutableInternalRepresentationKHR){
            VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INTERNAL_REPRESENTATION_KHR};
    }
    VULKAN(represent(device, executable, &count, found));
    for (uint32_t i = 0; i < count; i++) {
        if (strcmp(found[i].name, "Assembly") == 0) {
            found[i].pData = calloc(found[i].dataSize + 1, 1);
            require(found[i].pData, "the host is out of memory");
            VULKAN(represent(device, executable, &count, found));
            json_object_set_new(facts, "Assembly", json_string(found[i].pData));
            free(found[i].pData);
            return;
        }
    }
    require(false, "this RADV gives no assembly");
}

static void describe(VkDevice device, VkPipelineLayout layout, VkShaderModule module,
                     uint32_t subgroup_size) {
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT pinned = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT,
        .requiredSubgroupSize = subgroup_size};
    VkComputePipelineCreateInfo wanted = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR |
                 VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, NULL, 0,
                  VK_SHADER_STAGE_COMPUTE_BIT, module, "main"},
        .layout = layout,
    };
    if (subgroup_size) {
        wanted.stage.pNext = &pinned;
        wanted.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
    }
    VkPipelineExecutableInfoKHR executable = {VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR};
    VULKAN(
        vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &wanted, NULL, &executable.pipeline));
    json_t *facts = json_object();
    add_statistics(facts, device, &executable);
    add_assembly(facts, device, &executable);
    require(json_dumpf(facts, stdout, 0) == 0 && puts("") >= 0 && fflush(stdout) == 0,
            "the output cannot be written");
    json_decref(facts);
    vkDestroyPipeline(device, executable.pipeline, NULL);
}

int main(void) {
    bool has_matrices;
    VkDevice device = open_device(&has_matrices);
    VkPipelineLayout layout = create_layout(device);
    shaderc_compiler_t compiler = shaderc_compiler_initialize();
    require(compiler, "shaderc does not start");
    for (char line[4096]; fgets(line, sizeof line, stdin);) {
        line[strcspn(line, "\n")] = '\0';
        char *gap = NULL;
        uint32_t subgroup_size = (uint32_t)strtoul(line, &gap, 10);
        require(*gap == ' ', "a line must have a subgroup size, a space and a path");
        require(!subgroup_size || has_matrices, "this RADV has no cooperative matrices");
        require(subgroup_size == 0 || subgroup_size == 32 || subgroup_size == 64,
                "a kernel's subgroups are not of 32 or 64; plan it with --imagine rx7900xtx");
        VkShaderModule module = create_module(device, compiler, gap + 1);
        describe(device, layout, module, subgroup_size);
        vkDestroyShaderModule(device, module, NULL);
    }
    shaderc_compiler_release(compiler);
    return 0;
}
