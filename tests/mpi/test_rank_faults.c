/* The second of two ranks lacks memory once, at each of its allocations in turn, in a 16-bit run
 * whose weight moves between the ranks. The refused step must work when it is tried again. */
#include "base/numbers.h"
#include "base/text.h"
#include "injector/injector.h"
#include "support/contexts.h"
#include "support/testing.h"

#include <math.h>
#include <stdlib.h>
#include <yoke/mpi.h>

/* Half of the weight fills a chunk of a device's pool, so each move allocates. */
enum { ROWS = 2, WIDTH = 384, ELEMENTS = WIDTH * WIDTH };

typedef enum step_kind {
    TRAIN,   /* leaves the master to its owners */
    MEASURE, /* reads it in f32, which brings its replicas back */
    SPLIT,   /* moves it, with its optimizer state */
    STEP_KINDS,
} step_kind;

static yk_status step(yk_context *yk, yk_optimizer *optimizer, step_kind kind, const float *rows) {
    float mean;
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, rows, YK_F32, YK_SHAPE(ROWS, WIDTH));
    yk_tensor weight = yk_parameter(yk, "weight", YK_SHAPE(WIDTH, WIDTH), NULL);
    x = yk_matmul(x, weight);
    if (kind == MEASURE) {
        yk_fetch(yk_mean(weight, YK_ALL_AXES), &mean, sizeof mean);
    }
    yk_minimize(optimizer, yk_mean(yk_multiply(x, x), YK_ALL_AXES));
    return yk_step_end(yk);
}

static yk_context *open_with_weight(const float *initial) {
    yk_context *yk = NULL;
    yk_failure failure;
    if (yk_mpi_open(MPI_COMM_WORLD,
                    YK_OPTIONS(yk_options, .devices = test_device(), .precision = YK_BF16,
                               .kernels = "shared"),
                    &yk, &failure) != YK_OK) {
        fail_msg("%s", failure.message);
    }
    assert_ok(yk, yk_set_placement(yk, YK_OPTIONS(yk_placement_options, .replicate = "*")));
    assert_ok(yk, yk_parameter_write(yk, "weight", initial, YK_F32, YK_SHAPE(WIDTH, WIDTH)));
    return yk;
}

/* Refuses the allocation of that number, or none for 0, and counts a refused step under its kind.
 * Gives false if the run makes fewer allocations. */
static bool train(int allocation, float *weight, int refused[STEP_KINDS]) {
    static float initial[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++) {
        initial[i] = 0.05F * sinf((float)i);
    }
    injector_restart();
    yk_context *yk = open_with_weight(initial);
    yk_optimizer *optimizer = create_adamw(yk);
    if (allocation > 0 && yk_rank(yk) == 1) {
        injector_plant(phrase_format("refuse 1 vkAllocateMemory %d", allocation).text);
    }
    for (step_kind kind = TRAIN; kind < STEP_KINDS; kind++) {
        if (kind == SPLIT) {
            assert_ok(yk, yk_set_placement(yk, YK_OPTIONS(yk_placement_options, .split = "*")));
        }
        yk_status status = step(yk, optimizer, kind, initial);
        if (status != YK_OK) {
            refused[kind]++;
            assert_contains(yk_error(yk), "rank 1: ");
            assert_int_equal(status, YK_ERROR_MEMORY);
            assert_ok(yk, yk_replicas_check(yk));
            assert_ok(yk, step(yk, optimizer, kind, initial));
        }
    }
    assert_ok(yk, yk_parameter_read(yk, "weight", weight, sizeof initial));
    bool never_struck = injector_pending() > 0;
    assert_ok(yk, yk_any_rank(yk, &never_struck));
    yk_close(yk);
    return !never_struck;
}

static void a_rank_that_lacks_memory_while_weights_move_changes_nothing(void **state) {
    (void)state;
    static float expected[ELEMENTS];
    static float found[ELEMENTS];
    int refused[STEP_KINDS] = {0};
    train(0, expected, refused);
    for (int allocation = 1; train(allocation, found, refused); allocation++) {
        assert_memory_equal(found, expected, sizeof found);
        device_books books = injector_books(1);
        assert_true(books.objects == 0 && books.bytes == 0);
    }
    print_message("refused steps: %d, %d and %d\n", refused[TRAIN], refused[MEASURE],
                  refused[SPLIT]);
    for (step_kind kind = TRAIN; kind < STEP_KINDS; kind++) {
        assert_true(refused[kind] > 0);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rank_that_lacks_memory_while_weights_move_changes_nothing)};
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    setenv("CMOCKA_TEST_ABORT", "1", 1); /* the other rank would wait for one that has failed */
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    MPI_Finalize();
    return failed;
}
