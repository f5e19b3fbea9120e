/* What hal.h promises, on any back end and device. */
#include "support/harness.h"
#include "support/scratch.h"
#include "support/testing.h"

#include "base/numbers.h"
#include "base/random.h"
#include "os/clock.h"
#include "os/signal_actions.h"

#include <glob.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define WORDS 1000
#define BYTES (WORDS * sizeof(uint32_t))

static int open_harness(void **state) {
    *state = harness_open(0, 1);
    return 0;
}

static int close_harness(void **state) {
    harness_close(*state);
    return 0;
}

static hal_queue copy_queue(const harness *h) {
    return harness_limits(h)->transfer_queue ? HAL_QUEUE_TRANSFER : HAL_QUEUE_COMPUTE;
}

static void fill(uint32_t *words, size_t count, uint64_t seed) {
    for (size_t i = 0; i < count; i++) {
        words[i] = (uint32_t)random_bits(seed, i);
    }
}

static hal_buffer *random_buffer(harness *h, uint32_t words[WORDS], uint64_t seed) {
    fill(words, WORDS, seed);
    return harness_upload(h, words, WORDS);
}

static hal_range whole(hal_buffer *buffer) {
    return (hal_range){buffer, 0, BYTES};
}

static void assert_tripled(const uint32_t *got, const uint32_t *given, uint32_t addend) {
    for (size_t i = 0; i < WORDS; i++) {
        assert_int_equal(got[i], (uint32_t)(3 * given[i] + addend));
    }
}

static void a_device_states_usable_limits(void **state) {
    const hal_info *info = hal_device_info(harness_device(*state));
    const hal_limits *limits = &info->limits;
    assert_true(info->name[0] && info->driver[0]);
    assert_in_range(info->free_bytes, 1, info->memory_bytes);
    assert_in_range(limits->max_binding_bytes, MIB, limits->max_allocation_bytes);
    assert_int_equal(limits->max_binding_bytes % HAL_ALIGNMENT, 0);
    assert_true(limits->max_group_size >= 128 && limits->shared_bytes >= 16 * KIB);
    assert_true(limits->compute_units >= 1);
    assert_int_equal(limits->transfer_queue, strstr(info->features, "transfer-queue") != NULL);
}

static void copies_move_exactly_their_bytes_at_any_offset(void **state) {
    harness *h = *state;
    yk_failure failure;
    for (hal_queue queue = 0; queue <= copy_queue(h); queue++) {
        uint32_t old[WORDS];
        hal_buffer *buffer = random_buffer(h, old, 1);
        hal_buffer *staging = harness_buffer(h, HAL_MEMORY_STAGING, 1021);
        uint8_t *host = hal_buffer_host(staging);
        uint8_t expected[1021];
        for (size_t i = 0; i < sizeof expected; i++) {
            host[i] = expected[i] = (uint8_t)(i * 7);
        }
        HAL_SUCCEEDS(hal_buffer_flush(staging, 0, sizeof expected, &failure));
        harness_run(HARNESS_LIST(h, queue, harness_copy(staging, 3, buffer, 1001, 13),
                                 HARNESS_BARRIER, harness_copy(buffer, 999, staging, 1004, 17)));
        HAL_SUCCEEDS(hal_buffer_invalidate(staging, 768, sizeof expected - 768, &failure));

        memcpy((uint8_t *)old + 1001, expected + 3, 13);
        memcpy(expected + 1004, (uint8_t *)old + 999, 17);
        assert_memory_equal(host, expected, sizeof expected);
        assert_memory_equal(harness_download(h, buffer, WORDS), old, BYTES);
    }
}

static void a_kernel_sees_every_binding_argument_and_group(void **state) {
    harness *h = *state;
    enum { COUNT = 3 * 2 * HARNESS_GROUP_SIZE, LAST = HAL_LEAST_BINDINGS - 1 };
    text body = {0};
    text_add(&body, "uint sum = 0u;");
    for (int k = 0; k < HAL_MAX_ARGUMENTS; k++) {
        text_add(&body, "sum += argument(%d) * b%d[i];", k, k % LAST);
    }
    text_add(&body, "tile[lane] = sum; sync(); b%d[i] = tile[%du - lane];", LAST,
             HARNESS_GROUP_SIZE - 1);
    hal_command dispatch = {HAL_DISPATCH, harness_program(h, HAL_LEAST_BINDINGS, body.data),
                            .groups = {3, 2}};
    text_free(&body);

    uint32_t words[HAL_LEAST_BINDINGS][COUNT];
    size_t total = sizeof words / sizeof(uint32_t);
    for (size_t k = 0; k < HAL_LEAST_BINDINGS; k++) {
        fill(words[k], COUNT, k);
    }
    hal_buffer *buffer = harness_upload(h, (uint32_t *)words, total);
    for (size_t k = 0; k < HAL_LEAST_BINDINGS; k++) {
        dispatch.ranges[k] = (hal_range){buffer, k * sizeof words[0], sizeof words[0]};
    }
    fill(dispatch.arguments, HAL_MAX_ARGUMENTS, 99);
    harness_run(HARNESS_LIST(h, HAL_QUEUE_COMPUTE, dispatch));

    for (size_t i = 0; i < COUNT; i++) {
        uint32_t sum = 0;
        for (size_t k = 0; k < HAL_MAX_ARGUMENTS; k++) {
            sum += dispatch.arguments[k] * words[k % LAST][i];
        }
        words[LAST][i ^ (HARNESS_GROUP_SIZE - 1)] = sum;
    }
    assert_memory_equal(harness_download(h, buffer, total), words, sizeof words);
}

static void loops_run_to_the_stated_limit(void **state) {
    harness *h = *state;
    uint32_t trips = MIN(harness_limits(h)->max_loop_trips, 200000);
    uint32_t words[WORDS];
    hal_buffer *buffer = random_buffer(h, words, 2);
    hal_program *program = harness_program(
        h, 1,
        "uint x = b0[i]; for (uint k = 0u; k < argument(0); k++) { x = x * 5u + k; }"
        "b0[i] = x;");
    harness_run(HARNESS_LIST(h, HAL_QUEUE_COMPUTE,
                             {HAL_DISPATCH, program, {whole(buffer)}, {trips}, {1, 1}}));
    for (uint32_t k = 0; k < trips; k++) {
        words[0] = words[0] * 5 + k;
    }
    assert_int_equal(harness_download(h, buffer, WORDS)[0], words[0]);
}

static void a_list_replays_on_fresh_staging(void **state) {
    harness *h = *state;
    yk_failure failure;
    hal_buffer *staging = harness_buffer(h, HAL_MEMORY_STAGING, BYTES);
    hal_buffer *in = harness_buffer(h, HAL_MEMORY_DEVICE, BYTES);
    hal_buffer *out = harness_buffer(h, HAL_MEMORY_DEVICE, BYTES);
    hal_list *list = HARNESS_LIST(h, HAL_QUEUE_COMPUTE, harness_copy(staging, 0, in, 0, BYTES),
                                  HARNESS_BARRIER, harness_triple(h, whole(in), whole(out), 5),
                                  HARNESS_BARRIER, harness_copy(out, 0, staging, 0, BYTES));
    for (uint64_t round = 0; round < 5; round++) {
        uint32_t words[WORDS];
        fill(words, WORDS, round);
        memcpy(hal_buffer_host(staging), words, BYTES);
        HAL_SUCCEEDS(hal_buffer_flush(staging, 0, BYTES, &failure));
        harness_run(list);
        HAL_SUCCEEDS(hal_buffer_invalidate(staging, 0, BYTES, &failure));
        assert_tripled(hal_buffer_host(staging), words, 5);
    }
}

static void a_thousand_lists_in_flight_run_in_order(void **state) {
    harness *h = *state;
    uint32_t words[WORDS];
    hal_buffer *buffers[] = {random_buffer(h, words, 3),
                             harness_buffer(h, HAL_MEMORY_DEVICE, BYTES)};
    hal_list *lists[1100];
    for (uint32_t i = 0; i < COUNT_OF(lists); i++) {
        lists[i] =
            HARNESS_LIST(h, HAL_QUEUE_COMPUTE,
                         harness_triple(h, whole(buffers[i % 2]), whole(buffers[1 - i % 2]), i));
        harness_submit(lists[i], NULL);
        words[7] = 3 * words[7] + i;
    }
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        harness_wait(lists[i]);
    }
    assert_int_equal(harness_download(h, buffers[0], WORDS)[7], words[7]);
}

/* Random work for both queues, and the same work on the host. */
enum { MODEL_WORDS = 256 * 1024, MODEL_LISTS = 80, ALIGNED_WORDS = HAL_ALIGNMENT / 4 };

typedef struct model {
    harness *harness;
    uint64_t draws;
    hal_buffer *buffers[3]; /* two on the device, then staging */
    uint32_t words[3][MODEL_WORDS];
} model;

static uint64_t draw(model *m, uint64_t bound) {
    return random_bits(2024, m->draws++) % bound;
}

static hal_command random_command(model *m, bool may_dispatch, uint64_t most_words) {
    uint64_t count = 1 + draw(m, most_words);
    uint64_t from = draw(m, MODEL_WORDS - count + 1);
    uint64_t to = draw(m, MODEL_WORDS - count + 1);
    uint64_t side = draw(m, 2);
    if (may_dispatch && draw(m, 2)) {
        from -= from % ALIGNED_WORDS;
        to -= to % ALIGNED_WORDS;
        for (size_t i = 0; i < count; i++) {
            m->words[1 - side][to + i] = 3 * m->words[side][from + i] + 1;
        }
        return harness_triple(m->harness, (hal_range){m->buffers[side], 4 * from, 4 * count},
                              (hal_range){m->buffers[1 - side], 4 * to, 4 * count}, 1);
    }
    uint64_t source = draw(m, 3) ? 2 : side;
    uint64_t target = source == 2 ? side : 2;
    memcpy(&m->words[target][to], &m->words[source][from], 4 * count);
    return harness_copy(m->buffers[source], 4 * from, m->buffers[target], 4 * to, 4 * count);
}

/* A few large commands, or many small ones. */
static hal_list *random_list(model *m, hal_queue queue) {
    size_t count = draw(m, 8) ? draw(m, 6) : 70;
    hal_command *commands = calloc(2 * count + 1, sizeof *commands);
    assert_non_null(commands);
    for (size_t i = 0; commands && i < count; i++) {
        commands[2 * i] =
            random_command(m, queue == HAL_QUEUE_COMPUTE, count < 6 ? MODEL_WORDS / 2 : 100);
        commands[2 * i + 1] = HARNESS_BARRIER;
    }
    hal_list *list = harness_list(m->harness, queue, commands, 2 * count);
    free(commands);
    return list;
}

static void random_work_on_both_queues_equals_the_hosts(void **state) {
    yk_failure failure;
    model *m = test_calloc(1, sizeof *m);
    m->harness = *state;
    for (size_t i = 0; i < 3; i++) {
        fill(m->words[i], MODEL_WORDS, i);
        m->buffers[i] = i < 2 ? harness_upload(m->harness, m->words[i], MODEL_WORDS)
                              : harness_buffer(m->harness, HAL_MEMORY_STAGING, sizeof m->words[i]);
    }
    memcpy(hal_buffer_host(m->buffers[2]), m->words[2], sizeof m->words[2]);
    HAL_SUCCEEDS(hal_buffer_flush(m->buffers[2], 0, sizeof m->words[2], &failure));

    hal_list *lists[MODEL_LISTS];
    hal_list *latest[HAL_QUEUE_COUNT] = {NULL};
    size_t awaited = 0;
    for (size_t i = 0; i < MODEL_LISTS; i++) {
        /* The order comes from `after`, or now and then from the host's waits alone. */
        bool by_waiting = draw(m, 6) == 0;
        while (by_waiting && awaited < i) {
            harness_wait(lists[awaited++]);
        }
        hal_queue queue = draw(m, 3) ? copy_queue(m->harness) : HAL_QUEUE_COMPUTE;
        lists[i] = latest[queue] = random_list(m, queue);
        harness_submit(lists[i], by_waiting ? NULL : latest[1 - queue]);
    }
    while (awaited < MODEL_LISTS) {
        harness_wait(lists[awaited++]);
    }

    HAL_SUCCEEDS(hal_buffer_invalidate(m->buffers[2], 0, sizeof m->words[2], &failure));
    for (size_t i = 0; i < 3; i++) {
        const void *got = i < 2 ? harness_download(m->harness, m->buffers[i], MODEL_WORDS)
                                : hal_buffer_host(m->buffers[i]);
        assert_true(memcmp(got, m->words[i], sizeof m->words[i]) == 0);
    }
    test_free(m);
}

static void a_long_upload_arrives_beside_a_kernel_on_the_same_buffer(void **state) {
    harness *h = *state;
    yk_failure failure;
    const size_t head = 4 * KIB / sizeof(uint32_t);
    const size_t count = 6 * MIB / sizeof(uint32_t);
    hal_buffer *staging = harness_buffer(h, HAL_MEMORY_STAGING, 4 * count);
    hal_buffer *shared = harness_buffer(h, HAL_MEMORY_DEVICE, 4 * (head + count));
    fill(hal_buffer_host(staging), count, 4);
    HAL_SUCCEEDS(hal_buffer_flush(staging, 0, 4 * count, &failure));
    uint32_t words[WORDS];
    hal_list *compute =
        HARNESS_LIST(h, HAL_QUEUE_COMPUTE,
                     harness_triple(h, whole(random_buffer(h, words, 5)), whole(shared), 9));
    hal_list *upload =
        HARNESS_LIST(h, copy_queue(h), harness_copy(staging, 0, shared, 4 * head, 4 * count));
    harness_submit(upload, NULL);
    harness_submit(compute, NULL);
    harness_wait(upload);
    harness_wait(compute);

    const uint32_t *got = harness_download(h, shared, head + count);
    assert_tripled(got, words, 9);
    assert_true(memcmp(got + head, hal_buffer_host(staging), 4 * count) == 0);
}

static void a_finished_upload_outlives_its_list_and_its_other_buffers(void **state) {
    harness *h = *state;
    yk_failure failure;
    hal_buffer *kept = harness_buffer(h, HAL_MEMORY_DEVICE, BYTES);
    hal_buffer *staging;
    hal_buffer *dropped;
    HAL_SUCCEEDS(
        hal_buffer_create(harness_device(h), HAL_MEMORY_STAGING, BYTES, &staging, &failure));
    HAL_SUCCEEDS(
        hal_buffer_create(harness_device(h), HAL_MEMORY_DEVICE, BYTES, &dropped, &failure));
    uint32_t words[WORDS];
    fill(words, WORDS, 6);
    memcpy(hal_buffer_host(staging), words, BYTES);
    HAL_SUCCEEDS(hal_buffer_flush(staging, 0, BYTES, &failure));
    hal_command copies[] = {harness_copy(staging, 0, dropped, 0, BYTES),
                            harness_copy(staging, 0, kept, 0, BYTES)};
    hal_list *list;
    HAL_SUCCEEDS(hal_list_create(harness_device(h), copy_queue(h), copies, 2, &list, &failure));
    harness_run(list);
    hal_buffer_destroy(dropped);
    hal_buffer_destroy(staging);
    hal_list_destroy(list);
    assert_memory_equal(harness_download(h, kept, WORDS), words, BYTES);
}

static void imported_pages_serve_as_staging(void **state) {
    harness *h = *state;
    if (!harness_limits(h)->host_import) {
        skip();
    }
    yk_failure failure;
    const size_t size = HAL_IMPORT_ALIGNMENT;
    char *mapping =
        mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(mapping != MAP_FAILED);
    uint32_t *pages = (uint32_t *)(mapping + (size - (uintptr_t)mapping % size) % size);
    hal_buffer *imported;
    HAL_FAILS(hal_buffer_import(harness_device(h), pages + 1024, size, &imported, &failure),
              YK_ERROR_ARGUMENT, "multiples of 65536");
    HAL_SUCCEEDS(hal_buffer_import(harness_device(h), pages, size, &imported, &failure));
    assert_ptr_equal(hal_buffer_host(imported), pages);

    fill(pages, WORDS, 7);
    hal_buffer *in = harness_buffer(h, HAL_MEMORY_DEVICE, BYTES);
    hal_buffer *out = harness_buffer(h, HAL_MEMORY_DEVICE, BYTES);
    harness_run(HARNESS_LIST(h, copy_queue(h), harness_copy(imported, 0, in, 0, BYTES)));
    harness_run(HARNESS_LIST(h, HAL_QUEUE_COMPUTE, harness_triple(h, whole(in), whole(out), 2)));
    harness_run(HARNESS_LIST(h, copy_queue(h), harness_copy(out, 0, imported, BYTES, BYTES)));
    assert_tripled(pages + WORDS, pages, 2);

    /* One list whose ranges repeat, overlap, touch and leave a gap, and that reads its own write.
     */
    const uint64_t half = BYTES / 2;
    harness_run(HARNESS_LIST(h, HAL_QUEUE_COMPUTE, harness_copy(in, 0, imported, 4 * BYTES, BYTES),
                             harness_copy(in, half, imported, 2 * BYTES + half, half),
                             harness_copy(in, 0, imported, 2 * BYTES, half), HARNESS_BARRIER,
                             harness_copy(imported, 2 * BYTES, out, 0, BYTES), HARNESS_BARRIER,
                             harness_copy(imported, 4 * BYTES + 4, in, 0, 4)));
    assert_memory_equal(harness_download(h, out, WORDS), pages, BYTES);
    assert_memory_equal(harness_download(h, in, WORDS), pages + 1, sizeof *pages);
    hal_buffer_destroy(imported);
    munmap(mapping, 2 * size);
}

/* Enough work that a host which looks at once finds it unfinished. */
static hal_list *long_list(harness *h) {
    hal_range a = {harness_buffer(h, HAL_MEMORY_DEVICE, MIB), 0, MIB};
    hal_range b = {harness_buffer(h, HAL_MEMORY_DEVICE, MIB), 0, MIB};
    hal_command commands[40];
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        commands[i] = i % 2 ? HARNESS_BARRIER : harness_triple(h, a, b, 0);
    }
    return harness_list(h, HAL_QUEUE_COMPUTE, commands, COUNT_OF(commands));
}

static void a_list_that_timed_out_is_still_in_flight(void **state) {
    yk_failure failure;
    hal_list *list = long_list(*state);
    yk_status status = YK_OK;
    for (int attempt = 0; attempt < 1000 && status == YK_OK; attempt++) {
        harness_submit(list, NULL);
        status = hal_list_wait(list, 0, NULL, &failure);
    }
    HAL_FAILS(status, YK_ERROR_TIMEOUT, "did not finish");
    HAL_FAILS(hal_list_submit(list, NULL, &failure), YK_ERROR_ARGUMENT, "still in flight");
    harness_wait(list);
    HAL_FAILS(hal_list_wait(list, 1, NULL, &failure), YK_ERROR_ARGUMENT, "not in flight");
}

static void busy_time_lies_within_the_hosts_time(void **state) {
    if (!strstr(hal_device_info(harness_device(*state))->features, "timestamps")) {
        skip();
    }
    hal_list *list = long_list(*state);
    for (int round = 0; round < 2; round++) {
        double start = clock_seconds();
        double busy = harness_run(list);
        assert_true(busy > 0);
        /* The two clocks differ a little in rate and resolution. */
        assert_true(busy <= 1.01 * (clock_seconds() - start) + 1e-5);
    }
}

typedef struct waiter {
    hal_list *lists[200];
    _Atomic size_t submitted;
    yk_status status;
} waiter;

static void *await_all(void *argument) {
    waiter *w = argument;
    for (size_t i = 0; i < COUNT_OF(w->lists) && w->status == YK_OK; i++) {
        while (w->submitted <= i) {
            sched_yield();
        }
        w->status = hal_list_wait(w->lists[i], HARNESS_TIMEOUT_SECONDS, &(double){0}, NULL);
    }
    return NULL;
}

static void logical_devices_work_side_by_side_with_threads_that_wait(void **state) {
    (void)state;
    harness *harnesses[] = {harness_open(0, 2), harness_open(1, 2)};
    uint32_t words[2][WORDS];
    hal_buffer *buffers[2][2];
    waiter waiters[2] = {0};
    pthread_t threads[2];
    for (size_t d = 0; d < 2; d++) {
        buffers[d][0] = random_buffer(harnesses[d], words[d], d);
        buffers[d][1] = harness_buffer(harnesses[d], HAL_MEMORY_DEVICE, BYTES);
        assert_int_equal(pthread_create(&threads[d], NULL, await_all, &waiters[d]), 0);
    }
    for (uint32_t i = 0; i < COUNT_OF(waiters[0].lists); i++) {
        for (size_t d = 0; d < 2; d++) {
            hal_command step = harness_triple(harnesses[d], whole(buffers[d][i % 2]),
                                              whole(buffers[d][1 - i % 2]), i);
            waiters[d].lists[i] = HARNESS_LIST(harnesses[d], HAL_QUEUE_COMPUTE, step);
            harness_submit(waiters[d].lists[i], NULL);
            waiters[d].submitted++;
            words[d][WORDS - 1] = 3 * words[d][WORDS - 1] + i;
        }
    }
    for (size_t d = 0; d < 2; d++) {
        pthread_join(threads[d], NULL);
        assert_int_equal(waiters[d].status, YK_OK);
        assert_int_equal(harness_download(harnesses[d], buffers[d][0], WORDS)[WORDS - 1],
                         words[d][WORDS - 1]);
        harness_close(harnesses[d]);
    }
}

static void a_compile_error_gives_the_name_and_the_log(void **state) {
    yk_failure failure;
    text storage;
    hal_source source = harness_source(*state, "faulty", 1, "b0[i] = nowhere_declared;", &storage);
    hal_program *program;
    HAL_FAILS(hal_program_create(harness_device(*state), &source, &program, &failure),
              YK_ERROR_DEVICE, "kernel faulty");
    assert_contains(failure.message, "nowhere_declared");
    assert_null(program);
    source.group_size = harness_limits(*state)->max_group_size + 1;
    HAL_FAILS(hal_program_create(harness_device(*state), &source, &program, &failure),
              YK_ERROR_ARGUMENT, "workgroups of");
    text_free(&storage);
}

static void an_absurd_allocation_fails_and_the_device_goes_on(void **state) {
    harness *h = *state;
    yk_failure failure;
    const uint64_t sizes[] = {harness_limits(h)->max_allocation_bytes + 1, UINT64_MAX};
    hal_buffer *buffer;
    for (size_t i = 0; i < 4; i++) {
        HAL_FAILS(hal_buffer_create(harness_device(h),
                                    i % 2 ? HAL_MEMORY_STAGING : HAL_MEMORY_DEVICE, sizes[i / 2],
                                    &buffer, &failure),
                  YK_ERROR_MEMORY, "cannot allocate");
        assert_null(buffer);
    }
    uint32_t words[WORDS];
    buffer = random_buffer(h, words, 8);
    assert_memory_equal(harness_download(h, buffer, WORDS), words, BYTES);
}

static void commands_that_would_be_undefined_are_refused(void **state) {
    harness *h = *state;
    yk_failure failure;
    hal_buffer *buffer = harness_buffer(h, HAL_MEMORY_DEVICE, BYTES);
    hal_buffer *staging = harness_buffer(h, HAL_MEMORY_STAGING, BYTES);
    hal_command sound = harness_triple(h, whole(buffer), whole(buffer), 0);
    hal_command too_wide = sound;
    too_wide.groups[1] = harness_limits(h)->max_groups[1] + 1;
    const struct {
        hal_command command;
        const char *words;
    } cases[] = {
        {too_wide, "workgroups on axis 1"},
        {harness_triple(h, (hal_range){buffer, 4, 4}, whole(buffer), 0), "not a multiple of 256"},
        {harness_triple(h, (hal_range){buffer, 256, BYTES}, whole(buffer), 0), "outside a buffer"},
        {harness_triple(h, (hal_range){buffer, 0, 0}, whole(buffer), 0), "empty"},
        {harness_triple(h, whole(NULL), whole(buffer), 0), "missing"},
        {harness_triple(h, whole(staging), whole(buffer), 0), "cannot bind staging"},
        {harness_copy(staging, UINT64_MAX, buffer, 0, 2), "outside a buffer"},
        {harness_copy(buffer, 0, buffer, 8, 8), "from staging to device memory"},
        {{HAL_COPY, .ranges = {whole(staging), {buffer, 0, 4}}}, "has a destination of 4"},
    };
    hal_list *list;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        HAL_FAILS(hal_list_create(harness_device(h), HAL_QUEUE_COMPUTE, &cases[i].command, 1, &list,
                                  &failure),
                  YK_ERROR_ARGUMENT, cases[i].words);
    }
    HAL_FAILS(hal_list_create(harness_device(h), HAL_QUEUE_TRANSFER, &sound, 1, &list, &failure),
              YK_ERROR_ARGUMENT, "queue");
    HAL_FAILS(hal_buffer_flush(staging, 4, 4, &failure), YK_ERROR_ARGUMENT, "multiple of 256");
    HAL_FAILS(hal_buffer_invalidate(buffer, 0, 4, &failure), YK_ERROR_ARGUMENT, "only staging");
    list = harness_list(h, HAL_QUEUE_COMPUTE, NULL, 0);
    harness_run(list);
    HAL_FAILS(hal_list_submit(list, list, &failure), YK_ERROR_ARGUMENT, "other queue");
}

static void triple_on_a_new_device(void) {
    harness *h = harness_open(0, 1);
    uint32_t words[WORDS];
    hal_buffer *out = harness_buffer(h, HAL_MEMORY_DEVICE, BYTES);
    hal_command step = harness_triple(h, whole(random_buffer(h, words, 9)), whole(out), 4);
    harness_run(HARNESS_LIST(h, HAL_QUEUE_COMPUTE, step));
    assert_tripled(harness_download(h, out, WORDS), words, 4);
    harness_close(h);
}

/* Must run first, since a driver starts only once. */
static void using_a_device_leaves_signal_handlers_alone(void **state) {
    (void)state;
    signal_actions before;
    signal_actions after;
    signal_actions_save(&before);
    triple_on_a_new_device();
    signal_actions_save(&after);
    for (size_t i = 0; i < COUNT_OF(before.of); i++) {
        assert_true(before.of[i].sa_handler == after.of[i].sa_handler);
    }
}

#define MOST_USES_BEFORE_A_HIT 20

/* An entry is stored by renaming a new file, so an unchanged inode shows a hit. */
static ino_t inode_of(const char *path) {
    struct stat facts;
    assert_int_equal(stat(path, &facts), 0);
    return facts.st_ino;
}

static void programs_are_cached_and_damage_costs_only_time(void **state) {
    const char *usual = getenv("YOKE_CACHE_DIR");
    scratch_name restored = scratch_file(usual ? usual : "", "");
    setenv("YOKE_CACHE_DIR", *state, 1);
    triple_on_a_new_device();
    glob_t entries;
    assert_int_equal(glob(scratch_file(*state, "*").path, 0, NULL, &entries), 0);
    assert_int_equal(entries.gl_pathc, 1);
    const char *entry = entries.gl_pathv[0];
    /* A back end may first count the uses, in that entry. */
    ino_t stored = 0;
    for (int uses = 0; inode_of(entry) != stored; uses++) {
        assert_true(uses < MOST_USES_BEFORE_A_HIT);
        stored = inode_of(entry);
        triple_on_a_new_device();
    }

    size_t bytes;
    char *data = read_bytes(entry, &bytes);
    data[bytes / 2] ^= 1;
    write_bytes(entry, data, bytes);
    triple_on_a_new_device();
    assert_int_not_equal(inode_of(entry), stored);
    free(data);
    globfree(&entries);
    setenv("YOKE_CACHE_DIR", usual ? restored.path : "", 1);
}

#define HARNESS_TEST(test) cmocka_unit_test_setup_teardown(test, open_harness, close_harness)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(using_a_device_leaves_signal_handlers_alone),
        HARNESS_TEST(a_device_states_usable_limits),
        HARNESS_TEST(copies_move_exactly_their_bytes_at_any_offset),
        HARNESS_TEST(a_kernel_sees_every_binding_argument_and_group),
        HARNESS_TEST(loops_run_to_the_stated_limit),
        HARNESS_TEST(a_list_replays_on_fresh_staging),
        HARNESS_TEST(a_thousand_lists_in_flight_run_in_order),
        HARNESS_TEST(random_work_on_both_queues_equals_the_hosts),
        HARNESS_TEST(a_long_upload_arrives_beside_a_kernel_on_the_same_buffer),
        HARNESS_TEST(a_finished_upload_outlives_its_list_and_its_other_buffers),
        HARNESS_TEST(imported_pages_serve_as_staging),
        HARNESS_TEST(a_list_that_timed_out_is_still_in_flight),
        HARNESS_TEST(busy_time_lies_within_the_hosts_time),
        cmocka_unit_test(logical_devices_work_side_by_side_with_threads_that_wait),
        HARNESS_TEST(a_compile_error_gives_the_name_and_the_log),
        HARNESS_TEST(an_absurd_allocation_fails_and_the_device_goes_on),
        HARNESS_TEST(commands_that_would_be_undefined_are_refused),
        SCRATCH_TEST(programs_are_cached_and_damage_costs_only_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
