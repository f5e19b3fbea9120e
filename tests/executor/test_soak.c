/* A long run on four devices, with more batch sizes than the plan cache holds.
 * It has 1,500 steps, or 20,000 with YOKE_TEST_WHOLE. */
#include "injector/injector.h"
#include "support/contexts.h"
#include "support/scratch.h"
#include "support/testing.h"
#include "support/tiny_run.h"

#include "base/random.h"
#include "runtime/execute.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdlib.h>

enum { DEVICES = 4, SIZES = CACHED_PLANS + 8, ROUND_STEPS = 500 };

/* Allocators keep a few freed blocks for each thread, and count them as used. */
#define HEAP_SLACK_BYTES ((size_t)256 * 1024)

typedef struct reading {
    int64_t objects;
    int64_t device_bytes;
    int64_t staging_bytes;
    size_t heap_bytes;
    size_t files;
    size_t threads;
} reading;

static size_t heap_bytes(void) {
    size_t (*sanitizers_count)(void) = __extension__(size_t(*)(void))
        dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes");
    struct mallinfo2 heap = mallinfo2();
    return sanitizers_count ? sanitizers_count() : heap.uordblks + heap.hblkhd;
}

static reading take_reading(void) {
    reading now = {.heap_bytes = heap_bytes(),
                   .files = scratch_count("/proc/self/fd"),
                   .threads = scratch_count("/proc/self/task")};
    for (int device = 1; device <= DEVICES; device++) {
        device_books books = injector_books(device);
        now.objects += books.objects;
        now.device_bytes += books.bytes;
        now.staging_bytes += books.staging_bytes;
    }
    return now;
}

static void show(int steps, reading r) {
    print_message("step %d: %" PRId64 " objects, %" PRId64 " + %" PRId64
                  " bytes in drivers, %zu on the heap, %zu files, %zu threads\n",
                  steps, r.objects, r.device_bytes, r.staging_bytes, r.heap_bytes, r.files,
                  r.threads);
}

/* Random sizes, then every size in order, twice. A plan that has run again may hold more commands,
 * and the second pass finds no plan in the cache, so each round leaves the cache the same. */
static reading run_round(yk_context *yk, yk_optimizer *optimizer, int round) {
    for (int step = 0; step < ROUND_STEPS; step++) {
        int rows = step < ROUND_STEPS - 2 * SIZES
                       ? 1 + (int)(random_uniform((uint64_t)round, (uint64_t)step) * SIZES)
                       : 1 + (ROUND_STEPS - 1 - step) % SIZES;
        assert_ok(yk, tiny_step(yk, optimizer, rows));
    }
    assert_ok(yk, yk_wait(yk));
    return take_reading();
}

static void memory_and_handles_stay_flat(void **state) {
    (void)state;
    int rounds = getenv("YOKE_TEST_WHOLE") ? 40 : 3;
    setenv("YOKE_LAYER_DELAY_US", "0", 1);
    yk_context *yk = open_devices(DEVICES, NULL);
    yk_optimizer *optimizer;
    assert_ok(yk, tiny_optimizer(yk, &optimizer));
    reading first = run_round(yk, optimizer, 0);
    show(ROUND_STEPS, first);
    assert_true(first.objects > 0 && first.device_bytes > 0);
    for (int round = 1; round < rounds; round++) {
        uint64_t recordings = yk_device_usage_at(yk, 0)->recordings;
        reading now = run_round(yk, optimizer, round);
        show((round + 1) * ROUND_STEPS, now);
        assert_true(yk_device_usage_at(yk, 0)->recordings > recordings + SIZES);
        assert_int_equal(now.objects, first.objects);
        assert_int_equal(now.device_bytes, first.device_bytes);
        assert_int_equal(now.staging_bytes, first.staging_bytes);
        assert_int_equal(now.files, first.files);
        assert_int_equal(now.threads, first.threads);
        assert_in_range(now.heap_bytes, 1, first.heap_bytes + HEAP_SLACK_BYTES);
    }

    tiny_weights weights;
    assert_ok(yk, yk_replicas_check(yk));
    assert_ok(yk, tiny_read(yk, &weights));
    assert_close("weights", weights.values, tiny_expected(rounds * ROUND_STEPS).values,
                 TINY_FEATURES, 1e-5);
    yk_close(yk);
    assert_int_equal(take_reading().objects, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(memory_and_handles_stay_flat)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
