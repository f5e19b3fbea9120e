/* Instances, and listing their devices. */
#include "base/numbers.h"
#include "hal/vulkan/objects.h"
#include "os/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Drivers that are not fully conformant, such as MoltenVK, show only on request. */
static bool can_list_portable_drivers(void) {
    uint32_t count = 0;
    if (vkEnumerateInstanceExtensionProperties(NULL, &count, NULL) != VK_SUCCESS) {
        return false;
    }
    VkExtensionProperties *offered = calloc(count + 1, sizeof *offered);
    bool found = false;
    if (offered && vkEnumerateInstanceExtensionProperties(NULL, &count, offered) >= VK_SUCCESS) {
        for (uint32_t i = 0; i < count && !found; i++) {
            found = strcmp(offered[i].extensionName,
                           VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME) == 0;
        }
    }
    free(offered);
    return found;
}

static yk_status list_devices(vulkan_instance *instance, yk_failure *failure) {
    uint32_t count = 0;
    VULKAN_TRY(vkEnumeratePhysicalDevices, instance->handle, &count, NULL);
    instance->devices = calloc(count + 1, sizeof(VkPhysicalDevice));
    if (!instance->devices) {
        return FAIL_HOST_MEMORY(failure);
    }
    /* VK_INCOMPLETE, for a device that has appeared meanwhile, is no failure. */
    VkResult result = vkEnumeratePhysicalDevices(instance->handle, &count, instance->devices);
    TRY(vulkan_check(MIN(result, VK_SUCCESS), "vkEnumeratePhysicalDevices", failure));
    instance->device_count = count;
    return YK_OK;
}

yk_status vulkan_instance_create(vulkan_instance *instance, yk_failure *failure) {
    *instance = (vulkan_instance){0};
    VULKAN_TRY(vkEnumerateInstanceVersion, &instance->version);
    instance->version = MIN(instance->version, VK_API_VERSION_1_2);
    bool portable = can_list_portable_drivers();
    VkInstanceCreateInfo description = {
        VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .flags = portable ? VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR : 0,
        .pApplicationInfo =
            &(VkApplicationInfo){VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Yoke",
                                 .apiVersion = instance->version},
        .enabledExtensionCount = portable,
        .ppEnabledExtensionNames = &(const char *){VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME},
    };
    VkInstance handle;
    VULKAN_TRY(vkCreateInstance, &description, NULL, &handle);
    instance->handle = handle;
    return list_devices(instance, failure);
}

void vulkan_instance_destroy(vulkan_instance *instance) {
    if (instance->handle) {
        vkDestroyInstance(instance->handle, NULL);
    }
    free(instance->devices);
}

static void explain_absence(hal_inventory *inventory, const char *cause) {
    const char *filter = system_variable("VK_DRIVER_FILES")    ? "VK_DRIVER_FILES"
                         : system_variable("VK_ICD_FILENAMES") ? "VK_ICD_FILENAMES"
                                                               : NULL;
    phrase remedy = filter ? phrase_format("check %s, which chooses the drivers", filter)
                           : phrase_format("install a Vulkan driver (Debian: mesa-vulkan-drivers)");
    snprintf(inventory->absent[HAL_VULKAN], sizeof inventory->absent[HAL_VULKAN], "%.120s; %.120s",
             cause, remedy.text);
}

/* A driver that fails here must not hide the devices of the others. */
static yk_status add_device(hal_inventory *inventory, const vulkan_instance *instance,
                            uint32_t index, yk_failure *failure) {
    vulkan_physical physical;
    yk_failure cause;
    if (vulkan_physical_describe(instance, index, &physical, &cause) != YK_OK) {
        snprintf(physical.info.unusable, sizeof physical.info.unusable, "%.150s", cause.message);
    }
    return inventory_add(inventory, &physical.info, failure);
}

yk_status vulkan_enumerate(hal_inventory *inventory, yk_failure *failure) {
    vulkan_instance instance;
    yk_failure cause;
    if (vulkan_instance_create(&instance, &cause) != YK_OK) {
        explain_absence(inventory, cause.message);
    } else if (instance.device_count == 0) {
        explain_absence(inventory, "no driver offers a device");
    }
    yk_status status = YK_OK;
    for (uint32_t i = 0; i < instance.device_count && status == YK_OK; i++) {
        status = add_device(inventory, &instance, i, failure);
    }
    vulkan_instance_destroy(&instance);
    return status;
}
