/* Vulkan's results as failures. */
#include "base/numbers.h"
#include "hal/vulkan/objects.h"

static const struct {
    VkResult result;
    yk_status status;
    const char *words;
} meanings[] = {
    {VK_ERROR_OUT_OF_HOST_MEMORY, YK_ERROR_MEMORY, "the host is out of memory"},
    {VK_ERROR_OUT_OF_DEVICE_MEMORY, YK_ERROR_MEMORY, "the device is out of memory"},
    {VK_ERROR_TOO_MANY_OBJECTS, YK_ERROR_MEMORY, "the driver has too many objects"},
    {VK_ERROR_FRAGMENTATION, YK_ERROR_MEMORY, "the driver's memory is too fragmented"},
    {VK_ERROR_FRAGMENTED_POOL, YK_ERROR_MEMORY, "a descriptor pool is too fragmented"},
    {VK_ERROR_OUT_OF_POOL_MEMORY, YK_ERROR_MEMORY, "a descriptor pool is out of memory"},
    {VK_ERROR_MEMORY_MAP_FAILED, YK_ERROR_MEMORY, "the memory cannot be mapped"},
    {VK_ERROR_DEVICE_LOST, YK_ERROR_DEVICE, "the device was lost; the kernel's log may say why"},
    {VK_ERROR_INITIALIZATION_FAILED, YK_ERROR_DEVICE, "no driver could start"},
    {VK_ERROR_INCOMPATIBLE_DRIVER, YK_ERROR_DEVICE, "no driver was found"},
    {VK_ERROR_LAYER_NOT_PRESENT, YK_ERROR_DEVICE, "a layer is missing"},
    {VK_ERROR_EXTENSION_NOT_PRESENT, YK_ERROR_DEVICE, "an extension is missing"},
    {VK_ERROR_FEATURE_NOT_PRESENT, YK_ERROR_DEVICE, "a feature is missing"},
    {VK_ERROR_INVALID_EXTERNAL_HANDLE, YK_ERROR_DEVICE, "the driver refuses these pages"},
};

bool vulkan_explain(VkResult result, const char *call, yk_failure *failure) {
    for (size_t i = 0; i < COUNT_OF(meanings); i++) {
        if (meanings[i].result == result) {
            failure_set(failure, meanings[i].status, "%s (%s)", meanings[i].words, call);
            return meanings[i].status == YK_ERROR_MEMORY;
        }
    }
    failure_set(failure, YK_ERROR_DEVICE, "%s failed with VkResult %d", call, result);
    return false;
}
