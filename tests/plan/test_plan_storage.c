/* The memory and the kernels that a narrow base is planned with. */
#include "base/numbers.h"
#include "base/text.h"
#include "runtime/imagining.h"
#include "support/contexts.h"
#include "support/imagined.h"
#include "support/testing.h"

#include <string.h>

static yk_context *imagine_card(const char *card, yk_dtype precision) {
    yk_context *yk = NULL;
    assert_int_equal(
        context_imagine(YK_OPTIONS(yk_options, .devices = card, .precision = precision), &yk, NULL),
        YK_OK);
    return yk;
}

static uint64_t stored_bytes(const plan *p) {
    uint64_t bytes = 0;
    for (const storage *s = p->storages.items; s < p->storages.items + p->storages.count; s++) {
        bytes += s->area == AREA_SLOT ? s->bytes : 0;
    }
    return bytes;
}

/* The matrices of Llama 3 8B, in a chain through which one small parameter is trained. */
static yk_tensor record_8b(yk_context *yk) {
    static const int64_t widths[] = {4096, 1024, 4096, 4096, 14336, 4096};
    const yk_linear_options plain = {sizeof plain, .no_bias = true};
    yk_tensor x =
        yk_embedding(imagine_batch(yk, YK_I32, YK_SHAPE(16)), "table", 128256, 4096, NULL);
    x = yk_multiply(x, yk_parameter(yk, "adapter", YK_SHAPE(4096), NULL));
    for (int layer = 0; layer < 32; layer++) {
        yk_tensor gate =
            yk_linear_with(x, phrase_format("layers.%d.gate", layer).text, 14336, &plain);
        for (size_t i = 0; i < COUNT_OF(widths); i++) {
            x = yk_linear_with(x, phrase_format("layers.%d.%zu", layer, i).text, widths[i], &plain);
            x = widths[i] == 14336 ? yk_multiply(x, gate) : x;
        }
    }
    return yk_linear_with(x, "head", 128256, &plain);
}

static void an_8b_model_in_nf4_takes_under_7_gib_and_is_never_copied(void **state) {
    (void)state;
    yk_context *yk = imagine_card("rx580", YK_F16);
    assert_ok(yk, yk_set_storage(yk, "!adapter", YK_STORE_BF16));
    assert_ok(yk, yk_set_storage(yk, "layers", YK_STORE_NF4));
    yk_step_begin(yk);
    plan *p = plan_classifier(record_8b(yk));
    uint64_t matrices = UINT64_C(32) * 4096 * (2 * 4096 + 2 * 1024 + 3 * 14336);
    uint64_t expected = matrices * 9 / 16 + UINT64_C(2) * 128256 * 4096 * 2;
    assert_in_range(stored_bytes(p), expected, expected + MIB);
    assert_true(stored_bytes(p) < 7 * GIB);
    /* A 16-bit copy of one large matrix would take this much. */
    assert_in_range(plan_scratch_bytes(p, 0), 0, 14336 * 4096 * 2);
    plan_finish(yk, p);
}

static void matrix_units_read_every_storage_forward_and_backward(void **state) {
    (void)state;
    static const yk_storage storages[] = {YK_STORE_F16, YK_STORE_BF16, YK_STORE_NF4};
    for (size_t i = 0; i < 2 * COUNT_OF(storages); i++) {
        yk_context *yk = imagine_card("h100", i % 2 ? YK_BF16 : YK_F16);
        assert_ok(yk, yk_set_storage(yk, "w", storages[i / 2]));
        yk_step_begin(yk);
        yk_tensor x = yk_multiply(imagine_batch(yk, YK_F32, YK_SHAPE(32, 4096)),
                                  yk_parameter(yk, "adapter", YK_SHAPE(4096), NULL));
        yk_tensor weight = yk_detach(yk_parameter(yk, "w", YK_SHAPE(4096, 4096), NULL));
        plan *p = plan_classifier(yk_matmul(x, weight));
        int on_matrices = 0;
        for (int c = 0; c < p->devices[0].commands.count; c++) {
            const launch *l = p->devices[0].commands.items[c].launch;
            on_matrices += l && strcmp(l->name, "matmul") == 0 && l->subgroup_size > 0;
        }
        assert_int_equal(on_matrices, 2);
        assert_in_range(stored_bytes(p), 0, (storages[i / 2] == YK_STORE_NF4 ? 10 : 33) * MIB);
        assert_in_range(plan_scratch_bytes(p, 0), 0, 31 * MIB);
        plan_finish(yk, p);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_8b_model_in_nf4_takes_under_7_gib_and_is_never_copied),
        cmocka_unit_test(matrix_units_read_every_storage_forward_and_backward),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
