/* Indexes whose fields are all in range, but that no run can have written. */
#include "base/numbers.h"
#include "checkpoint/index.h"
#include "support/testing.h"

#include <stdlib.h>
#include <yoke/optimizer.h>

enum { ADAM, SGD, OTHER_ADAM };

#define PARAMETER(name) ((index_entry){ENTRY_PARAMETER, name})
#define KEPT(name) ((index_entry){ENTRY_KEPT, name})
#define GRADIENT ((index_entry){ENTRY_GRADIENT})
#define STATE(of, place, count) \
    ((index_entry){ENTRY_OPTIMIZER_STATE, .optimizer = (of), .slot = (place), .updates = (count)})

/* Every tensor is an f32 scalar. */
static bool is_accepted(index_entry *entries, int count) {
    index_optimizer optimizers[] = {
        [ADAM] = {YK_ADAM}, [SGD] = {YK_SGD}, [OTHER_ADAM] = {YK_ADAMW}};
    checkpoint_index written = {.optimizers = {optimizers, COUNT_OF(optimizers)},
                                .entries = {entries, count},
                                .choices = ""};
    char *bytes;
    size_t size;
    assert_int_equal(index_encode(&written, &bytes, &size, NULL), YK_OK);
    checkpoint_index read = {0};
    yk_failure failure;
    yk_status status =
        index_decode("run", bytes, size, (uint64_t)count * sizeof(float), &read, &failure);
    if (status != YK_OK) {
        assert_int_equal(status, YK_ERROR_INPUT);
        assert_contains(failure.message, "the checkpoint run is malformed");
    }
    index_free(&read);
    free(bytes);
    return status == YK_OK;
}

#define ACCEPTED(...) \
    is_accepted((index_entry[]){__VA_ARGS__}, COUNT_OF(((index_entry[]){__VA_ARGS__})))

static void all_that_a_run_can_hold_is_accepted(void **state) {
    (void)state;
    assert_true(ACCEPTED(PARAMETER("a"), GRADIENT, STATE(ADAM, 0, 3), STATE(ADAM, 1, 3),
                         STATE(SGD, 0, 1), STATE(OTHER_ADAM, 0, 2), STATE(OTHER_ADAM, 1, 2),
                         PARAMETER("b"), GRADIENT, STATE(SGD, 0, 1), KEPT("a")));
}

static void nothing_may_be_given_twice(void **state) {
    (void)state;
    assert_false(ACCEPTED(PARAMETER("a"), PARAMETER("b"), PARAMETER("a")));
    assert_false(ACCEPTED(KEPT("a"), PARAMETER("a"), KEPT("a")));
    assert_false(ACCEPTED(PARAMETER("a"), GRADIENT, GRADIENT));
    assert_false(ACCEPTED(PARAMETER("a"), GRADIENT, STATE(SGD, 0, 1), GRADIENT));
    assert_false(ACCEPTED(PARAMETER("a"), STATE(SGD, 0, 1), STATE(SGD, 0, 1)));
    assert_false(ACCEPTED(PARAMETER("a"), STATE(ADAM, 0, 1), STATE(ADAM, 1, 1), STATE(ADAM, 1, 1)));
}

static void an_optimizers_state_must_be_whole(void **state) {
    (void)state;
    assert_false(ACCEPTED(PARAMETER("a"), STATE(ADAM, 0, 1)));
    assert_false(ACCEPTED(PARAMETER("a"), STATE(ADAM, 0, 1), PARAMETER("b")));
    assert_false(ACCEPTED(PARAMETER("a"), STATE(ADAM, 1, 1)));
    assert_false(ACCEPTED(PARAMETER("a"), STATE(ADAM, 0, 1), STATE(OTHER_ADAM, 1, 1)));
    assert_false(ACCEPTED(PARAMETER("a"), STATE(ADAM, 0, 1), STATE(ADAM, 1, 2)));
    assert_false(ACCEPTED(PARAMETER("a"), STATE(SGD, 0, 1), STATE(SGD, 1, 1)));
    assert_false(ACCEPTED(PARAMETER("a"), STATE(SGD, 0, 0)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_that_a_run_can_hold_is_accepted),
        cmocka_unit_test(nothing_may_be_given_twice),
        cmocka_unit_test(an_optimizers_state_must_be_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
