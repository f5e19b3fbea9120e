/* Finding out which devices a host has, and which of them a context would use. */
#ifndef YOKE_DEVICES_H
#define YOKE_DEVICES_H

#include <yoke/types.h>

typedef enum yk_device_type {
    YK_DEVICE_DISCRETE = 0,
    YK_DEVICE_INTEGRATED = 1,
    YK_DEVICE_CPU = 2,
} yk_device_type;

/* Describes one device. The library owns this struct, and a later release may append fields. None
 * of its strings is NULL. */
typedef struct yk_device_info {
    const char *id;          /* such as "vulkan:0" */
    const char *name;        /* the name that the driver reports */
    const char *driver;      /* the driver's name and version */
    const char *pci_address; /* such as "0000:03:00.0", or empty if it is unknown */
    const char *features;    /* words separated by spaces, such as "transfer-queue" */
    const char *reason;      /* why the device is chosen or skipped */
    yk_device_type type;
    bool chosen;
    uint64_t memory_bytes;
    uint64_t free_bytes;
    uint64_t max_binding_bytes;
    uint64_t max_allocation_bytes;
    uint32_t max_group_size; /* the most invocations in a workgroup */
    uint32_t shared_bytes;   /* the shared memory of a workgroup */
    uint32_t subgroup_size;  /* 0 if the driver does not report it */
    int32_t rank;            /* the MPI rank that has this device; see mpi.h */
} yk_device_info;

typedef struct yk_device_list yk_device_list;

/* Lists every device of every driver, and marks the devices that the string `devices` would choose.
 * That string has the form of yk_options.devices, and NULL gives the default choice. Free the list
 * with yk_device_list_close. The call fails with YK_ERROR_NO_DEVICE if no driver offers a device,
 * and with YK_ERROR_ARGUMENT if the string names an unknown device, or if the default choice cannot
 * match a variable such as CUDA_VISIBLE_DEVICES to cards. */
YK_API yk_status yk_device_list_open(const char *devices, yk_device_list **list,
                                     yk_failure *failure);

/* Frees the list. Passing NULL does nothing. */
YK_API void yk_device_list_close(yk_device_list *list);

/* Returns the number of devices in the list, whether they are chosen or not. */
YK_API size_t yk_device_list_count(const yk_device_list *list);

/* Describes one device, or returns NULL if the index is past the end. The result is valid until the
 * list is closed. */
YK_API const yk_device_info *yk_device_list_at(const yk_device_list *list, size_t index);

/* Returns a line of text for each GPU that is in the host but that no driver offers, with the
 * remedy. The text is empty if there is no such GPU. The list owns the text. */
YK_API const char *yk_device_list_unusable(const yk_device_list *list);

#endif
