/* What a device does with 16-bit numbers and with bytes by itself. Kernels imitate whatever it
 * lacks. */
#include "hal/vulkan/objects.h"

static void *link_features(half_features *f, bool bytes, bool arithmetic, const void *rest) {
    void *chain = (void *)rest;
    vulkan_chain_if(true, &chain, &f->storage,
                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES);
    vulkan_chain_if(bytes, &chain, &f->bytes,
                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES);
    vulkan_chain_if(arithmetic, &chain, &f->arithmetic,
                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES);
    return chain;
}

/* Needs Vulkan 1.2. */
static VkPhysicalDeviceFloatControlsProperties float_controls(const vulkan_physical *physical) {
    VkPhysicalDeviceFloatControlsProperties controls = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES};
    VkPhysicalDeviceProperties2 core = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &controls};
    vkGetPhysicalDeviceProperties2(physical->handle, &core);
    return controls;
}

/* Whether a kernel can ask for IEEE's conversion to f16. ANV has one rounding mode for all widths,
 * so there it asks for f32 to round to even too. It must be free to leave f32's denormals alone. */
static bool rounds_exactly(vulkan_physical *physical) {
    VkPhysicalDeviceFloatControlsProperties controls = float_controls(physical);
    physical->rounds_all_widths =
        controls.roundingModeIndependence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;
    return controls.shaderRoundingModeRTEFloat16 && controls.shaderDenormPreserveFloat16 &&
           controls.shaderSignedZeroInfNanPreserveFloat16 &&
           (!physical->rounds_all_widths || controls.shaderRoundingModeRTEFloat32) &&
           controls.denormBehaviorIndependence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;
}

void halves_describe(vulkan_physical *physical) {
    half_features f = {0};
    bool is_1_2 = physical->version >= VK_API_VERSION_1_2;
    VkPhysicalDeviceFeatures2 core = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                      link_features(&f, is_1_2, is_1_2, NULL)};
    vkGetPhysicalDeviceFeatures2(physical->handle, &core);
    physical->float16 = f.arithmetic.shaderFloat16;
    hal_limits *limits = &physical->info.limits;
    limits->half_storage = f.storage.storageBuffer16BitAccess;
    limits->byte_storage = f.bytes.storageBuffer8BitAccess;
    limits->half_rounding = physical->float16 && rounds_exactly(physical);
    limits->preserve_mode =
        is_1_2 && float_controls(physical).shaderSignedZeroInfNanPreserveFloat32;
    if (limits->byte_storage) {
        info_add_feature(&physical->info, "8-bit-storage");
    }
    if (limits->half_storage) {
        info_add_feature(&physical->info, "16-bit-storage");
    }
    if (limits->half_rounding) {
        info_add_feature(&physical->info, "f16-rounding");
    }
    if (limits->preserve_mode) {
        info_add_feature(&physical->info, "f32-preserve");
    }
}

const void *halves_enable(const vulkan_physical *physical, half_features *f, const void *rest) {
    *f = (half_features){.storage.storageBuffer16BitAccess = physical->info.limits.half_storage,
                         .bytes.storageBuffer8BitAccess = VK_TRUE,
                         .arithmetic.shaderFloat16 = VK_TRUE};
    return link_features(f, physical->info.limits.byte_storage, physical->float16, rest);
}
