/* TSan's silence means something only if it would speak, with a driver loaded and suppressed. */
#include "support/child.h"
#include "support/harness.h"
#include "support/testing.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct contested {
    uint32_t *word;
    atomic_bool written; /* relaxed, so that it orders the two writes in time and not for TSan */
} contested;

static void *write_first(void *argument) {
    contested *c = argument;
    *c->word = 1;
    atomic_store_explicit(&c->written, true, memory_order_relaxed);
    return NULL;
}

static void write_staging_from_two_threads(void) {
    harness *h = harness_open(0, 1);
    contested c = {hal_buffer_host(harness_buffer(h, HAL_MEMORY_STAGING, sizeof *c.word))};
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, write_first, &c), 0);
    while (!atomic_load_explicit(&c.written, memory_order_relaxed)) {
        sched_yield();
    }
    *c.word = 2;
    pthread_join(other, NULL);
    harness_close(h);
}

static void a_race_on_a_drivers_memory_is_fatal(void **state) {
    (void)state;
    assert_child_fails(write_staging_from_two_threads, "ThreadSanitizer: data race");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_race_on_a_drivers_memory_is_fatal)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
