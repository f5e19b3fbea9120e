/* Finding out which devices a host has, and which of them a context would use. */
#ifndef YOKE_DEVICES_H
#define YOKE_DEVICES_H

#include <yoke/types.h>

typedef enum yk_device_type {
    YK_DEVICE_DISCRETE = 0,
    YK_DEVICE_INTEGRATED = 1,
    YK_DEVICE_CPU = 2,
} yk_device_type;

/* The library owns these and may append fields. No string is NULL. */
typedef struct yk_device_info {
    const char *id;          /* "vulkan:0" */
    const char *name;        /* as the driver gives it */
    const char *driver;      /* its name and version */
    const char *pci_address; /* "0000:03:00.0", or empty */
    const char *features;    /* words separated by spaces, such as "transfer-queue" */
    const char *reason;      /* why the device is chosen or skipped */
    yk_device_type type;
    bool chosen;
    uint64_t memory_bytes;
    uint64_t free_bytes;
    uint64_t max_binding_bytes;
    uint64_t max_allocation_bytes;
    uint32_t max_group_size; /* invocations in a workgroup */
    uint32_t shared_bytes;   /* shared memory of a workgroup */
    uint32_t subgroup_size;  /* 0 where the driver does not say */
    int32_t rank;            /* of the process that has it; see mpi.h */
} yk_device_info;

typedef struct yk_device_list yk_device_list;

/* Lists every device of every driver, and marks those that `devices` chooses (see
 * yk_options.devices; NULL for the default choice). Fails with YK_ERROR_NO_DEVICE when no driver
 * offers a device, and with YK_ERROR_ARGUMENT for an unknown name. */
YK_API yk_status yk_device_list_open(const char *devices, yk_device_list **list,
                                     yk_failure *failure);
YK_API void yk_device_list_close(yk_device_list *list);

YK_API size_t yk_device_list_count(const yk_device_list *list);

/* Valid until the list is closed. NULL past the end. */
YK_API const yk_device_info *yk_device_list_at(const yk_device_list *list, size_t index);

/* One line for each GPU that is in the host but that no driver offers, with the remedy; or empty.
 */
YK_API const char *yk_device_list_unusable(const yk_device_list *list);

#endif
