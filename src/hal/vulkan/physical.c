/* Asking a physical device what it offers. */
#include "base/numbers.h"
#include "hal/vulkan/objects.h"
#include "os/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const vulkan_extension_names[EXTENSION_COUNT] = {
    [EXTENSION_TIMELINE] = VK_KHR_TIMELINE_SEMAPHORE_EXTENSION_NAME,
    [EXTENSION_HOST_QUERY_RESET] = VK_EXT_HOST_QUERY_RESET_EXTENSION_NAME,
    [EXTENSION_HOST_IMPORT] = VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME,
    [EXTENSION_FOREIGN_QUEUES] = VK_EXT_QUEUE_FAMILY_FOREIGN_EXTENSION_NAME,
    [EXTENSION_PORTABILITY] = "VK_KHR_portability_subset", /* its macro is among the betas */
    [EXTENSION_DRIVER] = VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME,
    [EXTENSION_BUDGET] = VK_EXT_MEMORY_BUDGET_EXTENSION_NAME,
    [EXTENSION_PCI] = VK_EXT_PCI_BUS_INFO_EXTENSION_NAME,
    [EXTENSION_BUFFER_LIMIT] = VK_KHR_MAINTENANCE_4_EXTENSION_NAME,
    [EXTENSION_AMD_CORES] = VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME,
    [EXTENSION_NVIDIA_CORES] = VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME,
    [EXTENSION_MATRICES] = "VK_KHR_cooperative_matrix", /* older headers lack its macro */
    [EXTENSION_SUBGROUP_SIZE] = VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME,
    [EXTENSION_BF16] = "VK_KHR_shader_bfloat16", /* likewise */
};

/* Parts that the device does not know stay zero. */
typedef struct properties {
    VkPhysicalDeviceProperties2 core;
    VkPhysicalDeviceIDProperties identity;
    VkPhysicalDeviceSubgroupProperties subgroup;
    VkPhysicalDeviceMaintenance3Properties allocation;
    VkPhysicalDeviceMaintenance4Properties buffer;
    VkPhysicalDeviceDriverProperties driver;
    VkPhysicalDevicePCIBusInfoPropertiesEXT pci;
    VkPhysicalDeviceExternalMemoryHostPropertiesEXT import;
    VkPhysicalDeviceShaderCorePropertiesAMD amd;
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia;
} properties;

static yk_status query_extensions(vulkan_physical *physical, yk_failure *failure) {
    uint32_t count = 0;
    VULKAN_TRY(vkEnumerateDeviceExtensionProperties, physical->handle, NULL, &count, NULL);
    VkExtensionProperties *offered = calloc(count + 1, sizeof *offered);
    if (!offered) {
        return FAIL_HOST_MEMORY(failure);
    }
    VkResult result = vkEnumerateDeviceExtensionProperties(physical->handle, NULL, &count, offered);
    result = MIN(result, VK_SUCCESS); /* VK_INCOMPLETE is no failure */
    for (uint32_t i = 0; result == VK_SUCCESS && i < count; i++) {
        for (size_t known = 0; known < EXTENSION_COUNT; known++) {
            if (strcmp(offered[i].extensionName, vulkan_extension_names[known]) == 0) {
                physical->extensions[known] = true;
            }
        }
    }
    free(offered);
    return vulkan_check(result, "vkEnumerateDeviceExtensionProperties", failure);
}

/* For an extension that Vulkan 1.2 took in. */
static bool has_promoted(const vulkan_physical *physical, vulkan_extension extension) {
    return physical->version >= VK_API_VERSION_1_2 || physical->extensions[extension];
}

void vulkan_chain_if(bool known, void **chain, void *part, VkStructureType type) {
    if (known) {
        memcpy(part, &(VkBaseOutStructure){type, *chain}, sizeof(VkBaseOutStructure));
        *chain = part;
    }
}

static void query_properties(const vulkan_physical *physical, properties *p) {
    const bool *has = physical->extensions;
    *p = (properties){.core.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    void **chain = &p->core.pNext;
    vulkan_chain_if(true, chain, &p->identity, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES);
    vulkan_chain_if(true, chain, &p->subgroup,
                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES);
    vulkan_chain_if(true, chain, &p->allocation,
                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES);
    vulkan_chain_if(has[EXTENSION_BUFFER_LIMIT], chain, &p->buffer,
                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES);
    vulkan_chain_if(has_promoted(physical, EXTENSION_DRIVER), chain, &p->driver,
                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES);
    vulkan_chain_if(has[EXTENSION_PCI], chain, &p->pci,
                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT);
    vulkan_chain_if(has[EXTENSION_HOST_IMPORT], chain, &p->import,
                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT);
    vulkan_chain_if(has[EXTENSION_AMD_CORES], chain, &p->amd,
                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD);
    vulkan_chain_if(has[EXTENSION_NVIDIA_CORES], chain, &p->nvidia,
                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV);
    vkGetPhysicalDeviceProperties2(physical->handle, &p->core);
}

/* Gives whether the device has timeline semaphores. */
static bool query_features(vulkan_physical *physical) {
    VkPhysicalDeviceFeatures2 core = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
    VkPhysicalDeviceTimelineSemaphoreFeatures timeline = {0};
    VkPhysicalDeviceHostQueryResetFeatures reset = {0};
    vulkan_chain_if(has_promoted(physical, EXTENSION_TIMELINE), &core.pNext, &timeline,
                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES);
    vulkan_chain_if(has_promoted(physical, EXTENSION_HOST_QUERY_RESET), &core.pNext, &reset,
                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_HOST_QUERY_RESET_FEATURES);
    vkGetPhysicalDeviceFeatures2(physical->handle, &core);
    physical->host_query_reset = reset.hostQueryReset;
    return timeline.timelineSemaphore;
}

static uint32_t heap_for(const vulkan_physical *physical, memory_use use) {
    uint32_t type = vulkan_memory_type(&physical->memory, UINT32_MAX, use);
    return type == NO_MEMORY_TYPE ? 0 : physical->memory.memoryTypes[type].heapIndex;
}

uint64_t vulkan_heap_budget(const vulkan_physical *physical, uint32_t heap, uint64_t *held) {
    VkPhysicalDeviceMemoryProperties2 core = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {0};
    vulkan_chain_if(physical->extensions[EXTENSION_BUDGET], &core.pNext, &budget,
                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT);
    vkGetPhysicalDeviceMemoryProperties2(physical->handle, &core);
    *held = budget.heapUsage[heap];
    uint64_t size = physical->memory.memoryHeaps[heap].size;
    return budget.heapBudget[heap] ? MIN(budget.heapBudget[heap], size) : size;
}

static void describe_memory(vulkan_physical *physical, const properties *p) {
    vkGetPhysicalDeviceMemoryProperties(physical->handle, &physical->memory);
    physical->max_allocation_count = p->core.properties.limits.maxMemoryAllocationCount;
    hal_info *info = &physical->info;
    uint32_t heap = heap_for(physical, MEMORY_FOR_TENSORS);
    info->memory_bytes = physical->memory.memoryHeaps[heap].size;
    uint64_t held;
    uint64_t allowed = vulkan_heap_budget(physical, heap, &held);
    info->free_bytes = allowed - MIN(allowed, held);

    /* A reported limit can exceed the heap. */
    uint64_t largest = MIN(p->allocation.maxMemoryAllocationSize, info->memory_bytes);
    uint64_t staging = physical->memory.memoryHeaps[heap_for(physical, MEMORY_FOR_STAGING)].size;
    uint64_t buffer = p->buffer.maxBufferSize ? p->buffer.maxBufferSize : UINT64_MAX;
    info->limits.max_allocation_bytes = MIN(largest, MIN(staging, buffer));
}

/* Without foreign queues, a card cannot hand imported memory over to another card. */
static bool can_import(const vulkan_physical *physical, const properties *p) {
    if (!physical->extensions[EXTENSION_FOREIGN_QUEUES] && physical->info.type != YK_DEVICE_CPU) {
        return false;
    }
    VkDeviceSize alignment = p->import.minImportedHostPointerAlignment;
    if (alignment == 0 || HAL_IMPORT_ALIGNMENT % alignment != 0) {
        return false;
    }
    VkPhysicalDeviceExternalBufferInfo question = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_BUFFER_INFO,
        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT,
        .handleType = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT,
    };
    VkExternalBufferProperties answer = {VK_STRUCTURE_TYPE_EXTERNAL_BUFFER_PROPERTIES};
    vkGetPhysicalDeviceExternalBufferProperties(physical->handle, &question, &answer);
    VkExternalMemoryFeatureFlags features = answer.externalMemoryProperties.externalMemoryFeatures;
    return (features & VK_EXTERNAL_MEMORY_FEATURE_IMPORTABLE_BIT) &&
           !(features & VK_EXTERNAL_MEMORY_FEATURE_DEDICATED_ONLY_BIT);
}

static bool is_llvmpipe(const properties *p) {
    return p->driver.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;
}

static uint32_t compute_units(const properties *p, yk_device_type type) {
    const char *threads = system_variable("LP_NUM_THREADS");
    if (is_llvmpipe(p) && threads) {
        long count = strtol(threads, NULL, 10);
        return (uint32_t)MAX(1, MIN(count, 1024));
    }
    if (is_llvmpipe(p) || type == YK_DEVICE_CPU) {
        return system_cores();
    }
    uint32_t amd = p->amd.shaderEngineCount * p->amd.shaderArraysPerEngineCount *
                   p->amd.computeUnitsPerShaderArray;
    uint32_t reported = MAX(amd, p->nvidia.shaderSMCount);
    uint32_t guess = type == YK_DEVICE_DISCRETE ? 32 : 8;
    return reported ? reported : guess;
}

static void describe_limits(vulkan_physical *physical, const properties *p) {
    const VkPhysicalDeviceLimits *given = &p->core.properties.limits;
    hal_limits *limits = &physical->info.limits;
    limits->max_binding_bytes = given->maxStorageBufferRange;
    limits->max_bindings =
        MIN(MIN(given->maxPerStageDescriptorStorageBuffers, given->maxDescriptorSetStorageBuffers),
            MIN(given->maxPerStageResources, HAL_MAX_BINDINGS));
    limits->max_groups[0] = given->maxComputeWorkGroupCount[0];
    limits->max_groups[1] = given->maxComputeWorkGroupCount[1];
    limits->max_group_size =
        MIN(given->maxComputeWorkGroupInvocations, given->maxComputeWorkGroupSize[0]);
    limits->shared_bytes = given->maxComputeSharedMemorySize;
    limits->subgroup_size = p->subgroup.subgroupSize;
    limits->compute_units = compute_units(p, physical->info.type);
    limits->max_loop_trips = is_llvmpipe(p) ? LLVMPIPE_LOOP_TRIPS : UINT32_MAX;
    limits->transfer_queue = physical->families[HAL_QUEUE_TRANSFER] != NO_FAMILY;
    limits->host_import = can_import(physical, p);
    physical->tick_seconds = given->timestampPeriod * 1e-9;
}

static void describe_identity(vulkan_physical *physical, const properties *p) {
    hal_info *info = &physical->info;
    if (p->driver.driverName[0]) {
        snprintf(info->driver, sizeof info->driver, "%.100s%s%.150s", p->driver.driverName,
                 p->driver.driverInfo[0] ? " " : "", p->driver.driverInfo);
    }
    if (physical->extensions[EXTENSION_PCI]) {
        info_set_pci_address(info, p->pci.pciDomain, p->pci.pciBus, p->pci.pciDevice,
                             p->pci.pciFunction);
    }
    memcpy(info->uuid, p->identity.deviceUUID, sizeof info->uuid);
}

static void describe_features(vulkan_physical *physical) {
    if (physical->timestamp_bits[HAL_QUEUE_COMPUTE]) {
        info_add_feature(&physical->info, "timestamps");
    }
    uint32_t type = vulkan_memory_type(&physical->memory, UINT32_MAX, MEMORY_FOR_STAGING);
    VkMemoryPropertyFlags flags =
        type == NO_MEMORY_TYPE ? 0 : physical->memory.memoryTypes[type].propertyFlags;
    if (flags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT) {
        info_add_feature(&physical->info, "cached-staging");
    }
    if (!(flags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)) {
        info_add_feature(&physical->info, "non-coherent-staging");
    }
}

static yk_status check_needs(const vulkan_physical *physical, bool timelines, yk_failure *failure) {
    uint32_t bindings = physical->info.limits.max_bindings;
    if (!timelines) {
        return FAIL(failure, YK_ERROR_NO_DEVICE, "it lacks timeline semaphores; update its driver");
    }
    if (physical->families[HAL_QUEUE_COMPUTE] == NO_FAMILY) {
        return FAIL(failure, YK_ERROR_NO_DEVICE, "it has no compute queue");
    }
    if (bindings < HAL_LEAST_BINDINGS) {
        return FAIL(failure, YK_ERROR_NO_DEVICE,
                    "it binds only %u storage buffers to a kernel, and %d are needed", bindings,
                    HAL_LEAST_BINDINGS);
    }
    return YK_OK;
}

/* What Vulkan 1.0 can tell. */
static void describe_basics(vulkan_physical *physical, uint32_t instance_version) {
    VkPhysicalDeviceProperties core;
    vkGetPhysicalDeviceProperties(physical->handle, &core);
    physical->version = MIN(core.apiVersion, instance_version);
    hal_info *info = &physical->info;
    snprintf(info->name, sizeof info->name, "%s", core.deviceName);
    snprintf(info->driver, sizeof info->driver, "version 0x%x", core.driverVersion);
    info->vendor = core.vendorID;
    info->type = core.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? YK_DEVICE_DISCRETE
                 : core.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU        ? YK_DEVICE_CPU
                                                                         : YK_DEVICE_INTEGRATED;
}

yk_status vulkan_physical_describe(const vulkan_instance *instance, uint32_t index,
                                   vulkan_physical *physical, yk_failure *failure) {
    *physical = (vulkan_physical){.handle = instance->devices[index], .info.api = HAL_VULKAN};
    describe_basics(physical, instance->version);
    if (physical->version < VK_API_VERSION_1_1) {
        return FAIL(failure, YK_ERROR_NO_DEVICE, "it lacks Vulkan 1.1; update its driver");
    }
    TRY(query_extensions(physical, failure));
    properties p;
    query_properties(physical, &p);
    bool timelines = query_features(physical);
    queues_choose(physical);
    describe_identity(physical, &p);
    describe_memory(physical, &p);
    describe_limits(physical, &p);
    describe_features(physical);
    halves_describe(physical);
    matrices_describe(instance, physical);
    return check_needs(physical, timelines, failure);
}
