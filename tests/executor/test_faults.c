/* Strikes the driver calls of a tiny run on two devices, one call in each run.
 *
 * With YOKE_TEST_WHOLE it is every call in turn; else the first of each name on one device, and
 * the last on the other. YOKE_TEST_ONLY is a pattern that picks faults: "refuse 1 vk*". */
#include "injector/injector.h"
#include "support/contexts.h"
#include "support/scratch.h"
#include "support/testing.h"
#include "support/tiny_run.h"

#include "base/numbers.h"
#include "base/text.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEVICES = 2, STEPS = 3, ROWS = 6 };

typedef enum action { OPEN, CREATE, FIRST_STEP, SAVE, LATER_STEPS, READ, ACTION_COUNT } action;

typedef struct run {
    const char *folder;
    yk_context *yk;
    yk_optimizer *optimizer;
    tiny_weights weights;
    float losses[STEPS];
    yk_failure latest;
    yk_failure first;
    bool finished;
    bool blamed[DEVICES];
} run;

/* Goes on from the steps that have taken effect. */
static yk_status train_up_to(run *r, uint64_t steps) {
    for (uint64_t step = yk_finished_steps(r->yk); step < steps; step++) {
        tiny_record(r->yk, r->optimizer, ROWS, &r->losses[step]);
        TRY(yk_step_end_deferred(r->yk));
    }
    return yk_wait(r->yk);
}

static yk_status act(run *r, action what) {
    if (what == OPEN) {
        phrase names = phrase_format("%s,%s", test_device(), test_device());
        return yk_open(YK_OPTIONS(yk_options, .devices = names.text), &r->yk, &r->latest);
    }
    scratch_name file = scratch_file(r->folder, "run");
    yk_status status = what == CREATE ? tiny_optimizer(r->yk, &r->optimizer)
                       : what == SAVE ? yk_checkpoint_save(r->yk, file.path, NULL, 0)
                       : what == READ ? tiny_read(r->yk, &r->weights)
                                      : train_up_to(r, what == FIRST_STEP ? 1 : STEPS);
    return status == YK_OK ? YK_OK : FAIL(&r->latest, status, "%s", yk_error(r->yk));
}

/* What fails gets a second try, which works if the failure has changed nothing. */
static run train(const char *folder, const char *fault) {
    run r = {folder, .finished = true};
    unlink(scratch_file(folder, "run").path);
    injector_restart();
    injector_plant(fault);
    for (action what = OPEN; what < ACTION_COUNT && r.finished; what++) {
        if (act(&r, what) != YK_OK) {
            r.first = r.first.status ? r.first : r.latest;
            r.finished = act(&r, what) == YK_OK;
        }
    }
    for (size_t i = 0; i < yk_device_count(r.yk); i++) {
        r.blamed[i] = yk_device_usage_at(r.yk, i)->failed;
    }
    yk_close(r.yk);
    return r;
}

typedef struct sweep {
    const char *folder;
    tiny_weights weights; /* of a run without faults */
    device_books books[1 + DEVICES];
} sweep;

/* The first runs fill the cache, which changes the calls of later ones. */
static int prepare_sweep(void **state) {
    static sweep prepared;
    assert_int_equal(scratch_create(state), 0);
    prepared.folder = *state;
    for (int i = 0; i < 3; i++) {
        run clean = train(prepared.folder, "");
        assert_string_equal(clean.first.message, "");
        prepared.weights = clean.weights;
    }
    assert_close("weights", prepared.weights.values, tiny_expected(STEPS).values, TINY_FEATURES,
                 1e-6);
    assert_int_equal(rename(scratch_file(*state, "run").path, scratch_file(*state, "good").path),
                     0);
    for (int device = 0; device <= DEVICES; device++) {
        prepared.books[device] = injector_books(device);
    }
    *state = &prepared;
    return 0;
}

static int end_sweep(void **state) {
    return scratch_remove(&(void *){(void *)((const sweep *)*state)->folder});
}

/* A second try at opening makes two more devices. */
static const char *find_leak(void) {
    for (int device = 0; device <= 2 * DEVICES; device++) {
        device_books books = injector_books(device);
        if (books.objects || books.bytes || books.staging_bytes) {
            return "objects or memory are left in the driver";
        }
    }
    return NULL;
}

static const char *find_damage(const sweep *s, const run *r) {
    scratch_name file = scratch_file(s->folder, "run");
    bool saved = access(file.path, F_OK) == 0;
    if (scratch_count(s->folder) != 1U + saved ||
        (saved && !same_bytes(file.path, scratch_file(s->folder, "good").path))) {
        return "the checkpoint is not whole";
    }
    for (int i = 0; r->finished && i < TINY_FEATURES; i++) {
        if (r->weights.values[i] != s->weights.values[i]) {
            return "the run has finished with other weights";
        }
    }
    return NULL;
}

static const char *find_bad_error(const run *r, int device, yk_status expected) {
    if (r->first.status == YK_OK) {
        return NULL;
    }
    if (device == 0) {
        return strstr(r->first.message, "out of memory") ? NULL : "the error lacks the cause";
    }
    if (r->first.status != expected) {
        return "the error has the wrong status";
    }
    if (!strstr(r->first.message, phrase_format("device %d (%s", device - 1, test_device()).text)) {
        return "the error does not name the device";
    }
    bool has_failed = !r->finished && expected == YK_ERROR_DEVICE;
    return r->blamed[device - 1] == has_failed && !r->blamed[DEVICES - device]
               ? NULL
               : "the wrong devices are marked as failed";
}

typedef struct tally {
    int runs;
    int errors;
    int recoveries;
} tally;

static void strike(const sweep *s, const char *kind, int device, const char *call, uint64_t number,
                   tally *total) {
    phrase fault = phrase_format("%s %d %s %" PRIu64, kind, device, call, number);
    const char *pattern = getenv("YOKE_TEST_ONLY");
    if (pattern && fnmatch(pattern, fault.text, 0) != 0) {
        return;
    }
    run r = train(s->folder, fault.text);
    yk_status expected = strcmp(kind, "refuse") == 0 ? YK_ERROR_MEMORY : YK_ERROR_DEVICE;
    const char *flaws[] = {find_leak(), find_damage(s, &r), find_bad_error(&r, device, expected)};
    for (size_t i = 0; i < COUNT_OF(flaws); i++) {
        if (flaws[i]) {
            fail_msg("after \"%s\", %s: %s", fault.text, flaws[i], r.first.message);
        }
    }
    /* How often a run polls depends on timing, and how it builds an OpenCL program on what the
     * cache holds by then. So it may never reach such a call. */
    if (injector_pending() > 0 && number == 1 && !strstr(call, "Program")) {
        fail_msg("the run never reached \"%s\"", fault.text);
    }
    total->runs += injector_pending() == 0;
    total->errors += r.first.status != YK_OK;
    total->recoveries += r.first.status != YK_OK && r.finished;
}

/* `calls` has a space after each name, or is NULL for all. */
static tally strike_calls(const sweep *s, const char *kind, const char *calls) {
    bool every = getenv("YOKE_TEST_WHOLE");
    tally total = {0};
    for (int device = calls ? 1 : 0; device <= DEVICES; device++) {
        for (const call_count *call = s->books[device].calls; call->name; call++) {
            bool chosen = !calls || strstr(calls, phrase_format("%s ", call->name).text);
            for (uint64_t number = 1; chosen && number <= call->count; number++) {
                if (every || number == (device == 1 ? 1 : call->count)) {
                    strike(s, kind, device, call->name, number, &total);
                }
            }
        }
    }
    print_message("%s: %d calls struck, %d errors, %d runs went on after theirs\n", kind,
                  total.runs, total.errors, total.recoveries);
    return total;
}

static void assert_all_were_errors(tally total) {
    assert_true(total.runs > 0 || getenv("YOKE_TEST_ONLY"));
    assert_int_equal(total.errors, total.runs);
}

#define OPENCL_WORK \
    "clEnqueueNDRangeKernel clEnqueueReadBuffer clEnqueueWriteBuffer clEnqueueCopyBuffer "

static void a_call_that_lacks_memory_gives_a_clean_error(void **state) {
    tally total = strike_calls(*state, "refuse", NULL);
    assert_true(total.recoveries > 0 || getenv("YOKE_TEST_ONLY"));
}

static void a_lost_device_gives_a_clean_error(void **state) {
    tally total =
        strike_calls(*state, "lose", "vkQueueSubmit vkWaitSemaphores clWaitForEvents " OPENCL_WORK);
    assert_all_were_errors(total);
}

static void dropped_work_gives_a_clean_error(void **state) {
    tally total = strike_calls(*state, "drop", "vkQueueSubmit " OPENCL_WORK);
    assert_all_were_errors(total);
}

static void an_aborted_opencl_command_gives_a_clean_error(void **state) {
    if (strncmp(test_device(), "opencl", strlen("opencl")) != 0) {
        skip();
    }
    tally total = strike_calls(*state, "abort", OPENCL_WORK);
    assert_all_were_errors(total);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_that_lacks_memory_gives_a_clean_error),
        cmocka_unit_test(a_lost_device_gives_a_clean_error),
        cmocka_unit_test(dropped_work_gives_a_clean_error),
        cmocka_unit_test(an_aborted_opencl_command_gives_a_clean_error),
    };
    return cmocka_run_group_tests(tests, prepare_sweep, end_sweep);
}
