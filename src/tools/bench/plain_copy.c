#include "tools/bench/plain_copy.h"

#include "base/numbers.h"
#include "kernels/builder.h"

#include <stdlib.h>
#include <string.h>

#define CHOICE_SAMPLE_SECONDS 0.02

/* The last gives one invocation a long stretch, which suits only a CPU's compiler. */
static const struct {
    bool vectors;
    uint32_t run;
    uint32_t group_size;
} forms[PLAIN_COPY_FORMS] = {{false, 1, 256}, {true, 1, 256}, {true, 4, 256}, {true, 4096, 1}};

bool plain_copy_launch(const kernel_target *target, int form, size_t bytes, launch *built) {
    uint32_t count = (uint32_t)(bytes / (forms[form].vectors ? 16 : 4));
    uint32_t group_size = MIN(forms[form].group_size, target->max_group_size);
    builder b;
    builder_begin(&b, target);
    builder_switch(&b, "VECTOR", forms[form].vectors);
    builder_constant(&b, "RUN", forms[form].run);
    builder_argument(&b, "COUNT", count);
    builder_bind(&b, COPY_SOURCE, false);
    builder_bind(&b, COPY_DESTINATION, true);
    return builder_end(&b, "copy", group_size, DIVIDE_UP(count, group_size * forms[form].run),
                       built);
}

size_t plain_copy_bytes(const session *s) {
    return MIN((s->discrete ? 256 : 64) * MIB, s->target.max_buffer_bytes / KIB * KIB);
}

static yk_status add_form(const session *s, int form, size_t bytes, sequence *j) {
    launch built;
    if (!plain_copy_launch(&s->target, form, bytes, &built)) {
        return FAIL_HOST_MEMORY(s->failure);
    }
    return sequence_add_launch(j, s->runner, &built, s->failure);
}

static yk_status find_fastest(const session *s, size_t bytes, sequence *sequences, int *fastest) {
    bool opencl_cpu = s->target.language == KERNEL_OPENCL &&
                      hal_device_info(s->runner->device)->type == YK_DEVICE_CPU;
    int count = PLAIN_COPY_FORMS - !opencl_cpu;
    contender contenders[PLAIN_COPY_FORMS];
    for (int form = 0; form < count; form++) {
        TRY(add_form(s, form, bytes, &sequences[form]));
        contenders[form] = (contender){session_run_sequence, &sequences[form]};
    }
    TRY(session_measure(s, contenders, count, CHOICE_SAMPLE_SECONDS));
    for (int form = 1; form < count; form++) {
        if (samples_median(contenders[form].seconds) <
            samples_median(contenders[*fastest].seconds)) {
            *fastest = form;
        }
    }
    return YK_OK;
}

/* The destination is spoilt first, or a slower form's work would pass for this one's. */
static yk_status check(const session *s, int form, size_t bytes, const void *sent, sequence *best) {
    TRY(runner_store_nans(s->runner, COPY_DESTINATION, bytes, s->failure));
    TRY(add_form(s, form, bytes, best));
    double seconds;
    TRY(sequence_run(best, s->runner, 1, &seconds, s->failure));
    void *received = malloc(bytes);
    yk_status status = received
                           ? runner_fetch(s->runner, COPY_DESTINATION, received, bytes, s->failure)
                           : FAIL_HOST_MEMORY(s->failure);
    if (status == YK_OK && received && memcmp(sent, received, bytes) != 0) {
        status = FAIL(s->failure, YK_ERROR_DEVICE, "the plain copy differs from its source");
    }
    free(received);
    return status;
}

static yk_status choose(const session *s, size_t bytes, const float *sent, sequence *best) {
    TRY(runner_store(s->runner, COPY_SOURCE, sent, bytes, s->failure));
    TRY(runner_store_nans(s->runner, COPY_DESTINATION, bytes, s->failure));
    sequence sequences[PLAIN_COPY_FORMS] = {{0}};
    int fastest = 0;
    yk_status status = find_fastest(s, bytes, sequences, &fastest);
    for (int form = 0; form < PLAIN_COPY_FORMS; form++) {
        sequence_free(&sequences[form]);
    }
    return status == YK_OK ? check(s, fastest, bytes, sent, best) : status;
}

yk_status plain_copy_choose(const session *s, size_t bytes, sequence *best) {
    float *sent = bench_random(bytes / sizeof *sent, 0);
    yk_status status = sent ? choose(s, bytes, sent, best) : FAIL_HOST_MEMORY(s->failure);
    free(sent);
    return status;
}
