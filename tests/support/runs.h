/* Matching a few SGD steps of any program against PyTorch's, which tests/reference/runs.py recorded
 * in tests/data/runs, and against the same steps on one device.
 *
 * A match has each loss within 1e-4 relative, and each tensor's L2 error within 1e-3 of how far
 * training moved it, plus f32 rounding. In f16, the errors may be three times the worst that
 * PyTorch's own autocast made, which the file then has. */
#ifndef YOKE_TESTS_RUNS_H
#define YOKE_TESTS_RUNS_H

#include "formats/safetensors.h"
#include "support/scratch.h"

#include <yoke/yoke.h>

enum { RUN_MAX_LOSSES = 8 };

typedef struct run {
    safetensors_file recorded;
    const char *folder;
    bool f16; /* selects the errors that a match allows */
    /* The attempt in progress notes its losses, and saves its weights at this path. */
    float losses[RUN_MAX_LOSSES];
    size_t loss_count;
    scratch_name weights;
    /* The first attempt that matched is the one on one device. */
    bool has_first;
    float first_losses[RUN_MAX_LOSSES];
    uint64_t first_work;
} run;

/* `folder` is for scratch files. */
run run_open(const char *name, const char *folder);
void run_close(run *r);

/* A whole entry of the recorded file, floats as f32 and integers as i32. The caller frees it. */
void *run_read(const run *r, const char *entry, yk_shape *shape);
yk_tensor run_input(const run *r, yk_context *yk, const char *entry);
size_t run_recorded_losses(const run *r);

/* Gives a context the starting weights, where the file has rules for them. */
void run_start(const run *r, yk_context *yk);

void run_note_loss(run *r, float loss);

/* Minimizes the loss, ends the step, notes the loss, and asserts that replicas are identical. */
void run_minimize(run *r, yk_optimizer *optimizer, yk_tensor loss);

/* The attempt's worst errors, as multiples of what a match allows. They print what exceeds that. */
double run_loss_error(const run *r);
double run_weight_error(const run *r);

/* Ends the attempt. */
void run_assert_match(run *r);

typedef void run_program(run *r, yk_context *yk);

typedef struct run_setup {
    int devices;
    const char *shares;
    const yk_placement_options *placement;
    uint64_t samples; /* in all; unless this is 0, each device must have its equal part */
} run_setup;

/* Asserts a match on one device, and then with each setup up to one without devices. */
void assert_program_matches(const char *name, const char *folder, run_program *program,
                            const run_setup *setups);

yk_optimizer *create_sgd(yk_context *yk, double learning_rate);

/* Asserts that a device has had its equal part of the samples, and about that of the work that one
 * device has alone. It may have more, since it also sums and updates the parameters that it owns.
 */
void assert_equal_part(const yk_device_usage *usage, int devices, uint64_t samples,
                       uint64_t work_alone);

#endif
