#include "support/tied.h"

#include "base/text.h"

static bool fill_tokens(void *user, int64_t first, int64_t count, void *rows) {
    for (int64_t i = 0; i < count; i++) {
        ((int32_t *)rows)[i] = (int32_t)(((first + i) * 337 + *(int *)user) % TIED_TOKENS);
    }
    return true;
}

yk_tensor tied_loss(yk_context *yk, int variant, int64_t rows) {
    static int offsets[] = {0, 1};
    yk_tensor table = yk_parameter(yk, "table", YK_SHAPE(TIED_TOKENS, TIED_WIDTH),
                                   YK_OPTIONS(yk_parameter_options, .spread = 0.5));
    table = variant == TIED_SCALED ? yk_scale(table, 2) : table;
    yk_tensor x = yk_lookup(table, yk_input_rows(yk, YK_I32, YK_SHAPE(rows), fill_tokens, offsets));
    for (int i = 0; i < TIED_LAYERS; i++) {
        x = yk_tanh(yk_linear(x, phrase_format("layers.%d", i).text, TIED_WIDTH));
    }
    yk_tensor head = variant == TIED_NORMALIZED_HEAD ? yk_l2_normalize(table) : table;
    return yk_cross_entropy(yk_matmul(x, yk_transpose(head, 0, 1)),
                            yk_input_rows(yk, YK_I32, YK_SHAPE(rows), fill_tokens, offsets + 1),
                            NULL);
}
