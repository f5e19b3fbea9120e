/* VK_KHR_cooperative_matrix: the shapes that a device multiplies, and what enabling them takes.
 * Older headers lack its structures, so a build with those only says what it is missing. */
#include "base/numbers.h"
#include "hal/vulkan/objects.h"

#include <stdio.h>

#ifdef VK_KHR_cooperative_matrix
#define HEADERS_HAVE_MATRICES true

typedef struct matrix_features {
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices;
    VkPhysicalDeviceVulkanMemoryModelFeatures model;
    VkPhysicalDeviceSubgroupSizeControlFeaturesEXT sizes;
#ifdef VK_KHR_shader_bfloat16
    VkPhysicalDeviceShaderBfloat16FeaturesKHR bf16;
#endif
} matrix_features;

/* Links the structures in front of `rest`, and gives the first. */
static void *link_features(matrix_features *f, bool bf16, const void *rest) {
    void *chain = (void *)rest;
    vulkan_chain_if(true, &chain, &f->matrices,
                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR);
    vulkan_chain_if(true, &chain, &f->model,
                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES);
    vulkan_chain_if(true, &chain, &f->sizes,
                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT);
#ifdef VK_KHR_shader_bfloat16
    vulkan_chain_if(bf16, &chain, &f->bf16,
                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR);
#else
    (void)bf16;
#endif
    return chain;
}

/* With the memory model on, the atomics of every other kernel need its device scope. */
static bool has_features(vulkan_physical *physical) {
    matrix_features f = {0};
    VkPhysicalDeviceFeatures2 core = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
        link_features(&f, physical->extensions[EXTENSION_BF16], NULL)};
    vkGetPhysicalDeviceFeatures2(physical->handle, &core);
#ifdef VK_KHR_shader_bfloat16
    physical->bf16_matrices =
        SHADERC_HAS_BF16 && f.bf16.shaderBFloat16Type && f.bf16.shaderBFloat16CooperativeMatrix;
#endif
    return f.matrices.cooperativeMatrix && physical->float16 && f.model.vulkanMemoryModel &&
           f.model.vulkanMemoryModelDeviceScope && f.sizes.subgroupSizeControl &&
           f.sizes.computeFullSubgroups;
}

/* The size to pin subgroups to, or 0 if compute shaders cannot have what hal_source promises. The
 * least leaves the most registers to an invocation on Intel, and is RDNA's own width. */
static uint32_t choose_subgroup_size(vulkan_physical *physical) {
    VkPhysicalDeviceCooperativeMatrixPropertiesKHR matrices = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    VkPhysicalDeviceSubgroupSizeControlPropertiesEXT sizes = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT, &matrices};
    VkPhysicalDeviceSubgroupProperties subgroup = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES, &sizes};
    VkPhysicalDeviceProperties2 core = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &subgroup};
    vkGetPhysicalDeviceProperties2(physical->handle, &core);
    physical->pins_subgroups = sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
    /* NVK has only one size, and takes no request for it. The limit on their number holds only for
     * a request. */
    bool fixed = physical->pins_subgroups ? sizes.maxComputeWorkgroupSubgroups >= HAL_MAX_SUBGROUPS
                                          : sizes.minSubgroupSize == sizes.maxSubgroupSize;
    if (!fixed || !(matrices.cooperativeMatrixSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) ||
        !(subgroup.supportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) ||
        !(subgroup.supportedOperations & VK_SUBGROUP_FEATURE_VOTE_BIT)) {
        return 0;
    }
    return sizes.minSubgroupSize;
}

/* YK_F32 unless the shape has 16-bit operands and f32 sums. */
static yk_dtype operand_type(const vulkan_physical *physical,
                             const VkCooperativeMatrixPropertiesKHR *shape) {
    if (shape->scope != VK_SCOPE_SUBGROUP_KHR || shape->saturatingAccumulation ||
        shape->AType != shape->BType || shape->CType != VK_COMPONENT_TYPE_FLOAT32_KHR ||
        shape->ResultType != VK_COMPONENT_TYPE_FLOAT32_KHR) {
        return YK_F32;
    }
#ifdef VK_KHR_shader_bfloat16
    if (shape->AType == VK_COMPONENT_TYPE_BFLOAT16_KHR && physical->bf16_matrices) {
        return YK_BF16;
    }
#else
    (void)physical;
#endif
    return shape->AType == VK_COMPONENT_TYPE_FLOAT16_KHR ? YK_F16 : YK_F32;
}

#define MAX_LISTED_SHAPES 256

static void list_shapes(const vulkan_instance *instance, vulkan_physical *physical) {
    PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)vkGetInstanceProcAddr(
            instance->handle, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    VkCooperativeMatrixPropertiesKHR shapes[MAX_LISTED_SHAPES];
    uint32_t count = MAX_LISTED_SHAPES;
    for (uint32_t i = 0; i < count; i++) {
        shapes[i] =
            (VkCooperativeMatrixPropertiesKHR){VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    }
    if (!list || list(physical->handle, &count, shapes) < VK_SUCCESS) {
        return;
    }
    hal_matrices *found = &physical->info.matrices;
    for (uint32_t i = 0; i < count && found->count < HAL_MAX_MATRIX_SHAPES; i++) {
        yk_dtype type = operand_type(physical, &shapes[i]);
        if (type != YK_F32) {
            found->shapes[found->count++] =
                (hal_matrix_shape){type, shapes[i].MSize, shapes[i].NSize, shapes[i].KSize};
        }
    }
}

static void query_matrices(const vulkan_instance *instance, vulkan_physical *physical) {
    hal_matrices *found = &physical->info.matrices;
    if (physical->version >= VK_API_VERSION_1_2 && physical->extensions[EXTENSION_SUBGROUP_SIZE] &&
        has_features(physical)) {
        found->subgroup_size = choose_subgroup_size(physical);
    }
    if (found->subgroup_size > 0) {
        list_shapes(instance, physical);
    }
    physical->bf16_matrices &= found->count > 0;
}

VkResult matrices_create_device(const vulkan_physical *physical, VkDeviceCreateInfo description,
                                VkDevice *device) {
    matrix_features f = {
        .matrices.cooperativeMatrix = VK_TRUE,
        .model = {.vulkanMemoryModel = VK_TRUE, .vulkanMemoryModelDeviceScope = VK_TRUE},
        .sizes = {.subgroupSizeControl = VK_TRUE, .computeFullSubgroups = VK_TRUE},
#ifdef VK_KHR_shader_bfloat16
        .bf16 = {.shaderBFloat16Type = VK_TRUE, .shaderBFloat16CooperativeMatrix = VK_TRUE},
#endif
    };
    if (physical->info.matrices.count > 0) {
        description.pNext = link_features(&f, physical->bf16_matrices, description.pNext);
    }
    return vkCreateDevice(physical->handle, &description, NULL, device);
}

#else
#define HEADERS_HAVE_MATRICES false

static void query_matrices(const vulkan_instance *instance, vulkan_physical *physical) {
    (void)instance;
    (void)physical;
}

VkResult matrices_create_device(const vulkan_physical *physical, VkDeviceCreateInfo description,
                                VkDevice *device) {
    return vkCreateDevice(physical->handle, &description, NULL, device);
}
#endif

void matrices_describe(const vulkan_instance *instance, vulkan_physical *physical) {
    static const char *const too_old[2][2] = {{"shaderc and Vulkan headers are", "shaderc is"},
                                              {"Vulkan headers are", NULL}};
    const char *old = too_old[SHADERC_HAS_MATRICES][HEADERS_HAVE_MATRICES];
    bool offered = physical->extensions[EXTENSION_MATRICES];
    hal_matrices *found = &physical->info.matrices;
    found->offered = offered;
    if (old) {
        snprintf(found->lacking, sizeof found->lacking,
                 "the driver offers %s this build's %s too old for cooperative matrices; "
                 "docs/install.md says how to get current ones",
                 offered ? "some, but" : "none, and", old);
        return;
    }
    if (offered) {
        query_matrices(instance, physical);
    }
    if (found->count == 0) {
        snprintf(found->lacking, sizeof found->lacking, "the driver offers none%s",
                 offered
                     ? " with 16-bit operands, f32 sums and subgroups of a fixed size; update it"
                     : "");
    }
}
