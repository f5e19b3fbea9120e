/* Whole models at sizes that reach the GPUs' fast paths, against the runs that
 * tests/reference/make_gpu_references.py recorded. YK_F32 takes the shared kernels, and YK_F16
 * those on cooperative matrices. `folder` is for scratch files. */
#ifndef YOKE_TESTS_GPU_RUNS_H
#define YOKE_TESTS_GPU_RUNS_H

#include <yoke/yoke.h>

typedef enum gpu_model { GPU_CNN, GPU_BOTTLENECKS, GPU_RESNET18, GPU_GPT2 } gpu_model;

/* On one device and on three. Also asserts that the plans have the kernels that they are meant to.
 */
void assert_gpu_model_matches(gpu_model which, yk_dtype precision, const char *folder);

/* Asserts that neither the losses nor the weights match if each gradient is scaled by 0.9. */
void assert_scaled_gradient_differs(gpu_model which, yk_dtype precision, const char *folder);

#endif
