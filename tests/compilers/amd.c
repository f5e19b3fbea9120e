/* Compiles GLSL kernels with RADV, for the GPU that RADV_FORCE_FAMILY names; none need be present.
 * Each line of the input is the path of a kernel, and gets a line of JSON: the compiler's
 * statistics by their names, and "Assembly". */
#include "base/numbers.h"
#include "kernels/kernel.h"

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

static VkDevice open_device(void) {
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .apiVersion = VK_API_VERSION_1_1};
    VkInstanceCreateInfo about = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pApplicationInfo = &application};
    VkInstance instance;
    VkPhysicalDevice physical = VK_NULL_HANDLE;
    uint32_t count = 1;
    require(vkCreateInstance(&about, NULL, &instance) == VK_SUCCESS &&
                vkEnumeratePhysicalDevices(instance, &count, &physical) >= 0 && count == 1,
            "RADV offers no device; install mesa-vulkan-drivers");

    VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR features = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR,
        .pipelineExecutableInfo = VK_TRUE};
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    const char *extension = VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME;
    VkDeviceCreateInfo wanted = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                 &features,
                                 .queueCreateInfoCount = 1,
                                 .pQueueCreateInfos = &queue,
                                 .enabledExtensionCount = 1,
                                 .ppEnabledExtensionNames = &extension};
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

/* Unoptimised, as the library's are. */
static VkShaderModule create_module(VkDevice device, shaderc_compiler_t compiler,
                                    const char *path) {
    FILE *file = fopen(path, "r");
    char *source = NULL;
    require(file && getdelim(&source, &(size_t){0}, '\0', file) > 0, "a kernel cannot be read");
    (void)fclose(file);
    shaderc_compilation_result_t spirv = shaderc_compile_into_spv(
        compiler, source, strlen(source), shaderc_compute_shader, path, "main", NULL);
    require(shaderc_result_get_compilation_status(spirv) == shaderc_compilation_status_success,
            shaderc_result_get_error_message(spirv));
    VkShaderModuleCreateInfo code = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = shaderc_result_get_length(spirv),
                                     .pCode = (const void *)shaderc_result_get_bytes(spirv)};
    VkShaderModule module;
    VULKAN(vkCreateShaderModule(device, &code, NULL, &module));
    shaderc_result_release(spirv);
    free(source);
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

static void describe(VkDevice device, VkPipelineLayout layout, VkShaderModule module) {
    VkComputePipelineCreateInfo wanted = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR |
                 VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, NULL, 0,
                  VK_SHADER_STAGE_COMPUTE_BIT, module, "main"},
        .layout = layout,
    };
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
    VkDevice device = open_device();
    VkPipelineLayout layout = create_layout(device);
    shaderc_compiler_t compiler = shaderc_compiler_initialize();
    require(compiler, "shaderc does not start");
    for (char path[4096]; fgets(path, sizeof path, stdin);) {
        path[strcspn(path, "\n")] = '\0';
        VkShaderModule module = create_module(device, compiler, path);
        describe(device, layout, module);
        vkDestroyShaderModule(device, module, NULL);
    }
    shaderc_compiler_release(compiler);
    return 0;
}
