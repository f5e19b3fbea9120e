/* What the device says about itself: its type, limits, memory, queue families and extensions. */
#include "layer.h"
#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PCI_BUS 0xf0
#define PCI_SLOTS 32

static const VkExtensionProperties added_extensions[] = {
    {VK_EXT_PCI_BUS_INFO_EXTENSION_NAME, VK_EXT_PCI_BUS_INFO_SPEC_VERSION},
    {VK_EXT_MEMORY_BUDGET_EXTENSION_NAME, VK_EXT_MEMORY_BUDGET_SPEC_VERSION},
    {VK_EXT_QUEUE_FAMILY_FOREIGN_EXTENSION_NAME, VK_EXT_QUEUE_FAMILY_FOREIGN_SPEC_VERSION},
};
#define ADDED_COUNT (sizeof added_extensions / sizeof *added_extensions)

bool extension_is_added(const char *name) {
    for (size_t i = 0; i < ADDED_COUNT; i++) {
        if (strcmp(name, added_extensions[i].extensionName) == 0) {
            return true;
        }
    }
    return false;
}

bool extension_is_hidden(VkPhysicalDevice physical, const char *name) {
    import_support imports = instance_of(physical)->settings.imports;
    return (imports == IMPORTS_NONE &&
            strcmp(name, VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME) == 0) ||
           (imports == IMPORTS_NO_FOREIGN &&
            strcmp(name, VK_EXT_QUEUE_FAMILY_FOREIGN_EXTENSION_NAME) == 0);
}

/* Settles how many of `available` items an enumeration returns; true if it is to write them. */
static bool settle_count(uint32_t *count, const void *items, uint32_t available) {
    if (!items || *count > available) {
        *count = available;
    }
    return items != NULL;
}

static VkResult list_extensions(VkPhysicalDevice physical, const char *layer, uint32_t *count,
                                VkExtensionProperties *extensions) {
    PFN_vkEnumerateDeviceExtensionProperties list =
        instance_of(physical)->next.EnumerateDeviceExtensionProperties;
    if (layer) {
        return list(physical, layer, count, extensions);
    }
    uint32_t driver_count = 0;
    list(physical, NULL, &driver_count, NULL);
    VkExtensionProperties *all = allocate(driver_count + ADDED_COUNT, sizeof *all);
    list(physical, NULL, &driver_count, all);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < driver_count; i++) {
        const char *name = all[i].extensionName;
        if (!extension_is_hidden(physical, name) && !extension_is_added(name)) {
            all[kept++] = all[i];
        }
    }
    for (size_t i = 0; i < ADDED_COUNT; i++) {
        if (!extension_is_hidden(physical, added_extensions[i].extensionName)) {
            all[kept++] = added_extensions[i];
        }
    }
    if (settle_count(count, extensions, kept)) {
        memcpy(extensions, all, *count * sizeof *all);
    }
    free(all);
    return *count < kept ? VK_INCOMPLETE : VK_SUCCESS;
}

static void lower(uint32_t *limit, uint64_t most) {
    if (*limit > most) {
        *limit = (uint32_t)most;
    }
}

static void lower_limits(VkPhysicalDeviceLimits *limits, const layer_settings *settings) {
    lower(&limits->maxStorageBufferRange, settings->max_binding);
    lower(&limits->maxMemoryAllocationCount, settings->max_allocations);
    lower(&limits->maxComputeWorkGroupInvocations, MAX_INVOCATIONS);
    for (int axis = 0; axis < 3; axis++) {
        lower(&limits->maxComputeWorkGroupCount[axis], settings->max_groups);
        lower(&limits->maxComputeWorkGroupSize[axis], MAX_INVOCATIONS);
    }
    limits->minStorageBufferOffsetAlignment = ALIGNMENT;
    limits->nonCoherentAtomSize = ALIGNMENT;
}

/* The driver's identity stays, because its quirks do. */
void describe_device(VkPhysicalDevice physical, VkPhysicalDeviceProperties *properties) {
    const layer_instance *instance = instance_of(physical);
    VkPhysicalDeviceProperties real;
    instance->next.GetPhysicalDeviceProperties(physical, &real);
    if (real.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU) {
        fail_loudly("%s is no CPU driver: choose one with VK_DRIVER_FILES", real.deviceName);
    }
    *properties = real;
    properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    snprintf(properties->deviceName, sizeof properties->deviceName, "Simulated GPU on %.200s",
             real.deviceName);
    if (instance->settings.name) {
        snprintf(properties->deviceName, sizeof properties->deviceName, "%s",
                 instance->settings.name);
    }
    lower_limits(&properties->limits, &instance->settings);
}

static uint32_t position_of(VkPhysicalDevice physical) {
    const layer_instance *instance = instance_of(physical);
    VkPhysicalDevice all[PCI_SLOTS];
    uint32_t count = PCI_SLOTS;
    instance->next.EnumeratePhysicalDevices(instance->handle, &count, all);
    uint32_t position = 0;
    while (position < count && all[position] != physical) {
        position++;
    }
    return position;
}

/* As ANV's, in either structure that has them. lavapipe takes these modes without promising all. */
#define SET_FLOAT_CONTROLS(p)                                                            \
    do {                                                                                 \
        (p)->roundingModeIndependence = VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;      \
        (p)->denormBehaviorIndependence = VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL;     \
        (p)->shaderDenormPreserveFloat16 = VK_TRUE;                                      \
        (p)->shaderSignedZeroInfNanPreserveFloat16 = VK_TRUE;                            \
        (p)->shaderRoundingModeRTEFloat16 = (p)->shaderRoundingModeRTEFloat32 = VK_TRUE; \
    } while (0)

static void describe_quirks(const layer_settings *settings, const void *chain) {
    VkPhysicalDeviceSubgroupSizeControlProperties *sizes =
        find_in_chain(chain, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES);
    if (sizes && settings->fixed_subgroups) {
        sizes->requiredSubgroupSizeStages = 0;
    }
    VkPhysicalDeviceFloatControlsProperties *controls =
        find_in_chain(chain, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES);
    if (controls && settings->one_rounding_mode) {
        SET_FLOAT_CONTROLS(controls);
    }
    VkPhysicalDeviceVulkan12Properties *core =
        find_in_chain(chain, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES);
    if (core && settings->one_rounding_mode) {
        SET_FLOAT_CONTROLS(core);
    }
}

static void describe_device_fully(VkPhysicalDevice physical, VkPhysicalDeviceProperties2 *all) {
    const layer_instance *instance = instance_of(physical);
    instance->next.GetPhysicalDeviceProperties2(physical, all);
    describe_device(physical, &all->properties);
    describe_quirks(&instance->settings, all->pNext);

    VkPhysicalDeviceMaintenance3Properties *maintenance =
        find_in_chain(all->pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES);
    if (maintenance) {
        maintenance->maxMemoryAllocationSize = instance->settings.max_allocation;
    }
    VkPhysicalDeviceVulkan11Properties *core =
        find_in_chain(all->pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
    if (core) {
        core->maxMemoryAllocationSize = instance->settings.max_allocation;
    }
    VkPhysicalDevicePCIBusInfoPropertiesEXT *pci =
        find_in_chain(all->pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT);
    if (pci) {
        pci->pciDomain = 0;
        pci->pciBus = PCI_BUS;
        pci->pciDevice = instance->settings.one_card ? 0 : position_of(physical);
        pci->pciFunction = 0;
    }
}

/* The uncached type comes first, as on real cards, to catch code that takes the first that fits. */
static void describe_memory(VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties *memory) {
    const VkMemoryPropertyFlags visible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
    *memory = (VkPhysicalDeviceMemoryProperties){
        .memoryTypeCount = MEMORY_TYPE_COUNT,
        .memoryTypes =
            {
                [MEMORY_DEVICE] = {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, HEAP_DEVICE},
                [MEMORY_UNCACHED] = {visible | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, HEAP_HOST},
                [MEMORY_CACHED] = {visible | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, HEAP_HOST},
            },
        .memoryHeapCount = HEAP_COUNT,
        .memoryHeaps =
            {
                [HEAP_DEVICE] = {instance_of(physical)->settings.device_heap,
                                 VK_MEMORY_HEAP_DEVICE_LOCAL_BIT},
                [HEAP_HOST] = {HOST_HEAP_BYTES, 0},
            },
    };
}

static void describe_memory_fully(VkPhysicalDevice physical,
                                  VkPhysicalDeviceMemoryProperties2 *all) {
    describe_memory(physical, &all->memoryProperties);
    VkPhysicalDeviceMemoryBudgetPropertiesEXT *budget =
        find_in_chain(all->pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT);
    for (uint32_t heap = 0; budget && heap < VK_MAX_MEMORY_HEAPS; heap++) {
        budget->heapBudget[heap] = heap < HEAP_COUNT ? heap_budget(instance_of(physical), heap) : 0;
        budget->heapUsage[heap] = heap < HEAP_COUNT ? instance_of(physical)->heap_used[heap] : 0;
    }
}

static VkQueueFamilyProperties describe_family(VkPhysicalDevice physical, uint32_t index) {
    VkQueueFamilyProperties family;
    instance_of(physical)->next.GetPhysicalDeviceQueueFamilyProperties(physical, &(uint32_t){1},
                                                                       &family);
    VkQueueFamilyProperties posed = family_at(instance_of(physical), index);
    family.queueFlags = posed.queueFlags;
    family.queueCount = posed.queueCount;
    uint64_t bits = instance_of(physical)->settings.timestamp_bits;
    if (bits < family.timestampValidBits) {
        family.timestampValidBits = (uint32_t)bits;
    }
    return family;
}

static void list_families(VkPhysicalDevice physical, uint32_t *count,
                          VkQueueFamilyProperties *families) {
    if (settle_count(count, families, family_count(instance_of(physical)))) {
        for (uint32_t i = 0; i < *count; i++) {
            families[i] = describe_family(physical, i);
        }
    }
}

static void list_families_fully(VkPhysicalDevice physical, uint32_t *count,
                                VkQueueFamilyProperties2 *families) {
    if (settle_count(count, families, family_count(instance_of(physical)))) {
        for (uint32_t i = 0; i < *count; i++) {
            families[i].queueFamilyProperties = describe_family(physical, i);
        }
    }
}

const hook physical_device_hooks[] = {
    HOOK("vkEnumerateDeviceExtensionProperties", list_extensions),
    HOOK("vkGetPhysicalDeviceProperties", describe_device),
    HOOK("vkGetPhysicalDeviceProperties2", describe_device_fully),
    HOOK("vkGetPhysicalDeviceMemoryProperties", describe_memory),
    HOOK("vkGetPhysicalDeviceMemoryProperties2", describe_memory_fully),
    HOOK("vkGetPhysicalDeviceQueueFamilyProperties", list_families),
    HOOK("vkGetPhysicalDeviceQueueFamilyProperties2", list_families_fully),
    {0},
};
