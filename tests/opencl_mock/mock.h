/* A stand-in for the OpenCL loader, for YOKE_OPENCL_LIBRARY. It passes calls on to the real one,
 * but for the injector's faults, and the behaviour that a test switches on in `opencl_mock`.
 *
 * If YOKE_MOCK_VENDOR is a PCI vendor id, the devices are that vendor's discrete GPUs. They are on
 * the buses c9, c8 and so on, so that the order of their ids is not that of their addresses. */
#ifndef YOKE_TESTS_OPENCL_MOCK_H
#define YOKE_TESTS_OPENCL_MOCK_H

#include <stdbool.h>
#include <stddef.h>

typedef enum mock_identity {
    MOCK_AS_IT_IS,
    MOCK_KHRONOS,
    MOCK_AMD,
    MOCK_NVIDIA,
    MOCK_INTEL
} mock_identity;

typedef struct mock_settings {
    bool no_platform;
    bool version_1_1;
    mock_identity identity; /* a discrete GPU at 0000:c1:02.3, told by this party's extension */
    unsigned compute_units; /* that it reports */
    unsigned simd_width;    /* of the four SIMDs in AMD's unit; Intel's core has 16 units */
    size_t kernel_group_limit;
    bool refuse_binaries;
    const char *source; /* compiled in place of every kernel's own */
    int write_error;    /* for clEnqueueWriteBuffer */
    bool hold_writes;   /* those that do not block wait until `release_writes` is called */
} mock_settings;

typedef struct mock {
    mock_settings settings;
    _Atomic int source_builds;
    void (*release_writes)(void);
} mock;

extern mock opencl_mock;

#endif
