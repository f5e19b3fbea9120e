/* The layer's environment variables. They are read when an instance is created, so a test may
 * change them between cases. */
#ifndef YOKE_TESTS_LAYER_SETTINGS_H
#define YOKE_TESTS_LAYER_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

/* families.c has the families of each. */
typedef enum queue_set { QUEUES_TRANSFER, QUEUES_RADV, QUEUES_ANV, QUEUES_SINGLES } queue_set;

typedef enum import_support {
    IMPORTS_NONE,
    IMPORTS_WORK,
    IMPORTS_FAIL,       /* they are offered, and each one fails */
    IMPORTS_NO_FOREIGN, /* they are offered, but foreign queues are not */
} import_support;

typedef struct layer_settings {
    queue_set queues;
    import_support imports;
    uint64_t max_binding;
    uint64_t max_allocation;
    uint64_t max_groups; /* along each axis */
    uint64_t device_heap;
    uint64_t delay_microseconds;
    bool late_compute;    /* delay a device's first queue instead of its second */
    uint64_t taken_bytes; /* of the device's heap, by other programs */
    uint64_t max_allocations;
    bool one_card;           /* all drivers drive the same */
    uint64_t timestamp_bits; /* at most so many are valid; 0 for queues without a clock */
    uint64_t damaged_bytes;  /* the size of the flushes whose floats arrive too small; 0 for none */
    uint64_t inexact_units;  /* see make_inexact; 0 for none */
    const char *name;        /* of the device, or NULL */
    bool skip_multiply;      /* leave out each shader's first multiplication of matrices */
    bool fixed_subgroups;    /* as NVK: a pipeline cannot ask for a size */
    bool one_rounding_mode;  /* as ANV: all widths must round alike */
} layer_settings;

layer_settings settings_read(void);

#endif
