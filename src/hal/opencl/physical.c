/* Asking a device what it offers. What it does not answer counts as zero. */
#include "base/numbers.h"
#include "hal/opencl/objects.h"
#include "os/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Queries of cl_khr_pci_bus_info and the vendors' extensions that some headers lack. */
enum {
    QUERY_PCI_KHR = 0x410f,
    QUERY_PCI_BUS_NV = 0x4008,
    QUERY_PCI_SLOT_NV = 0x4009,
    QUERY_PCI_DOMAIN_NV = 0x400a,
    QUERY_TOPOLOGY_AMD = 0x4037,
    QUERY_SIMDS_AMD = 0x4040, /* in what it calls a compute unit */
    QUERY_SIMD_WIDTH_AMD = 0x4041,
    QUERY_CORE_UNITS_INTEL = 0x4254, /* the execution units of a sub-slice */
};

#define AMD_UNIT_LANES 64

/* Of the largest kernel. The embedded profile promises only 256. */
#define BINDING_BYTES (2 * sizeof(cl_ulong))
#define ARGUMENT_BYTES (sizeof(cl_uint) * HAL_MAX_ARGUMENTS)

typedef struct pci_place {
    cl_uint domain, bus, device, function;
} pci_place;

typedef struct topology_amd {
    cl_uint type; /* 1 for PCI Express */
    cl_uchar unused[17];
    cl_uchar bus, device, function;
} topology_amd;

typedef struct subject {
    const opencl_api *cl;
    cl_device_id device;
    char extensions[16384];
} subject;

static bool ask(const subject *s, cl_device_info query, void *answer, size_t bytes) {
    memset(answer, 0, bytes);
    return s->cl->clGetDeviceInfo(s->device, query, bytes, answer, NULL) == CL_SUCCESS;
}

static cl_uint ask_uint(const subject *s, cl_device_info query) {
    cl_uint answer;
    ask(s, query, &answer, sizeof answer);
    return answer;
}

static cl_ulong ask_ulong(const subject *s, cl_device_info query) {
    cl_ulong answer;
    ask(s, query, &answer, sizeof answer);
    return answer;
}

/* The first of an array, or the only one. */
static size_t ask_size(const subject *s, cl_device_info query) {
    size_t answers[16];
    ask(s, query, answers, sizeof answers);
    return answers[0];
}

static phrase ask_words(const subject *s, cl_device_info query) {
    char answer[1024];
    ask(s, query, answer, sizeof answer);
    return phrase_format("%s", answer);
}

static bool has_extension(const subject *s, const char *name) {
    size_t length = strlen(name);
    for (const char *at = s->extensions; (at = strstr(at, name)); at += length) {
        if (at[length] == ' ' || at[length] == '\0') {
            return true;
        }
    }
    return false;
}

cl_platform_id opencl_platform_of(const opencl_api *cl, cl_device_id device) {
    cl_platform_id platform = NULL;
    cl->clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL);
    return platform;
}

static bool find_pci_place(const subject *s, pci_place *place) {
    if (has_extension(s, "cl_khr_pci_bus_info")) {
        return ask(s, QUERY_PCI_KHR, place, sizeof *place);
    }
    cl_uint bus;
    if (has_extension(s, "cl_nv_device_attribute_query") &&
        ask(s, QUERY_PCI_BUS_NV, &bus, sizeof bus)) {
        cl_uint slot = ask_uint(s, QUERY_PCI_SLOT_NV);
        *place = (pci_place){ask_uint(s, QUERY_PCI_DOMAIN_NV), bus, slot >> 3, slot & 7};
        return true;
    }
    topology_amd amd;
    if (has_extension(s, "cl_amd_device_attribute_query") &&
        ask(s, QUERY_TOPOLOGY_AMD, &amd, sizeof amd) && amd.type == 1) {
        *place = (pci_place){0, amd.bus, amd.device, amd.function};
        return true;
    }
    return false;
}

/* An "accelerator" in the host's memory is an emulator, such as Intel's of an FPGA. */
static yk_device_type device_type(const subject *s) {
    cl_device_type type = ask_ulong(s, CL_DEVICE_TYPE);
    bool unified = ask_uint(s, CL_DEVICE_HOST_UNIFIED_MEMORY);
    if (type & CL_DEVICE_TYPE_CPU || (unified && !(type & CL_DEVICE_TYPE_GPU))) {
        return YK_DEVICE_CPU;
    }
    return unified ? YK_DEVICE_INTEGRATED : YK_DEVICE_DISCRETE;
}

static void describe_identity(const subject *s, hal_info *info) {
    snprintf(info->name, sizeof info->name, "%s", ask_words(s, CL_DEVICE_NAME).text);
    char platform[1024] = "";
    s->cl->clGetPlatformInfo(opencl_platform_of(s->cl, s->device), CL_PLATFORM_NAME,
                             sizeof platform, platform, NULL);
    snprintf(info->driver, sizeof info->driver, "%.90s %s", platform,
             ask_words(s, CL_DRIVER_VERSION).text);
    pci_place place;
    if (find_pci_place(s, &place)) {
        info_set_pci_address(info, place.domain, place.bus, place.device, place.function);
    }
    if (has_extension(s, "cl_khr_device_uuid")) {
        ask(s, CL_DEVICE_UUID_KHR, info->uuid, sizeof info->uuid);
    }
    info->type = device_type(s);
}

static void describe_memory(const subject *s, hal_info *info) {
    info->memory_bytes = ask_ulong(s, CL_DEVICE_GLOBAL_MEM_SIZE);
    uint64_t free_kib = has_extension(s, "cl_amd_device_attribute_query")
                            ? ask_size(s, CL_DEVICE_GLOBAL_FREE_MEMORY_AMD)
                            : 0;
    info->free_bytes = free_kib ? MIN(free_kib * KIB, info->memory_bytes) : info->memory_bytes;
    info->limits.max_allocation_bytes = ask_ulong(s, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    info->limits.max_binding_bytes = UINT32_MAX; /* kernels index in 32 bits */
    /* Copies take any host pointer, but a discrete GPU is fast only with its own pinned pages. */
    info->limits.host_import = info->type != YK_DEVICE_DISCRETE;
}

static uint32_t subgroup_size(const subject *s) {
    if (has_extension(s, "cl_nv_device_attribute_query")) {
        return ask_uint(s, CL_DEVICE_WARP_SIZE_NV);
    }
    if (has_extension(s, "cl_amd_device_attribute_query")) {
        return ask_uint(s, CL_DEVICE_WAVEFRONT_WIDTH_AMD);
    }
    return 0;
}

/* In the units that Vulkan's drivers count. AMD's OpenCL counts pairs of them on RDNA, and Intel's
 * counts the execution units within them. */
static uint32_t compute_units(const subject *s, yk_device_type type) {
    uint32_t reported = ask_uint(s, CL_DEVICE_MAX_COMPUTE_UNITS);
    if (type != YK_DEVICE_CPU && has_extension(s, "cl_amd_device_attribute_query")) {
        uint32_t lanes = ask_uint(s, QUERY_SIMDS_AMD) * ask_uint(s, QUERY_SIMD_WIDTH_AMD);
        return reported * MAX(lanes / AMD_UNIT_LANES, 1);
    }
    if (type != YK_DEVICE_CPU && has_extension(s, "cl_intel_device_attribute_query")) {
        uint32_t in_core = ask_uint(s, QUERY_CORE_UNITS_INTEL);
        return in_core ? DIVIDE_UP(reported, in_core) : reported;
    }
    return reported;
}

static bool wants_copy_queue(yk_device_type type) {
    const char *choice = system_variable("YOKE_OPENCL_COPY_QUEUE");
    return choice ? strcmp(choice, "0") != 0 : type != YK_DEVICE_CPU;
}

static uint32_t count_bindings(const subject *s) {
    size_t bytes = MAX(ask_size(s, CL_DEVICE_MAX_PARAMETER_SIZE), ARGUMENT_BYTES) - ARGUMENT_BYTES;
    return (uint32_t)MIN(bytes / BINDING_BYTES, HAL_MAX_BINDINGS);
}

static void describe_limits(const subject *s, hal_info *info) {
    hal_limits *limits = &info->limits;
    /* OpenCL states no limit, but the hardware under it has Vulkan's. */
    limits->max_groups[0] = limits->max_groups[1] = UINT16_MAX;
    limits->max_bindings = count_bindings(s);
    size_t group = ask_size(s, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    size_t along_x = ask_size(s, CL_DEVICE_MAX_WORK_ITEM_SIZES);
    limits->max_group_size = (uint32_t)MIN(group, along_x);
    limits->shared_bytes = (uint32_t)ask_ulong(s, CL_DEVICE_LOCAL_MEM_SIZE);
    limits->subgroup_size = subgroup_size(s);
    limits->vector_width = ask_uint(s, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
    limits->compute_units = compute_units(s, info->type);
    limits->max_loop_trips = strstr(info->name, "llvmpipe") ? LLVMPIPE_LOOP_TRIPS : UINT32_MAX;
    limits->transfer_queue = wants_copy_queue(info->type);
}

/* `words` is "<prefix><major>.<minor> ...". */
static bool is_at_least_1_2(const char *words, const char *prefix) {
    if (strncmp(words, prefix, strlen(prefix)) != 0) {
        return false;
    }
    char *rest;
    long major = strtol(words + strlen(prefix), &rest, 10);
    return major > 1 || (major == 1 && *rest == '.' && strtol(rest + 1, NULL, 10) >= 2);
}

static const char *what_lacks(const subject *s) {
    if (!is_at_least_1_2(ask_words(s, CL_DEVICE_VERSION).text, "OpenCL ") ||
        !is_at_least_1_2(ask_words(s, CL_DEVICE_OPENCL_C_VERSION).text, "OpenCL C ")) {
        return "it lacks OpenCL 1.2; update its driver";
    }
    if (!ask_uint(s, CL_DEVICE_AVAILABLE)) {
        return "its driver says that it is not available";
    }
    if (!ask_uint(s, CL_DEVICE_COMPILER_AVAILABLE)) {
        return "its driver has no compiler";
    }
    if (!ask_uint(s, CL_DEVICE_ENDIAN_LITTLE)) {
        return "it is big-endian";
    }
    if (strcmp(ask_words(s, CL_DEVICE_PROFILE).text, "FULL_PROFILE") != 0 &&
        !has_extension(s, "cles_khr_int64")) {
        return "it lacks 64-bit integers";
    }
    if (count_bindings(s) < HAL_LEAST_BINDINGS) {
        return "its kernels take too few arguments";
    }
    return "";
}

void opencl_describe(const opencl_api *cl, cl_device_id device, hal_info *info) {
    subject s = {cl, device};
    ask(&s, CL_DEVICE_EXTENSIONS, s.extensions, sizeof s.extensions);
    *info = (hal_info){.api = HAL_OPENCL};
    info->vendor = ask_uint(&s, CL_DEVICE_VENDOR_ID);
    describe_identity(&s, info);
    describe_memory(&s, info);
    describe_limits(&s, info);
    info_add_feature(info, "timestamps");
    snprintf(info->unusable, sizeof info->unusable, "%s", what_lacks(&s));
}
