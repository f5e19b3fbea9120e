/* One description of the index serves both directions, so that they cannot drift apart. */
#include "checkpoint/index.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "graph/graph.h"
#include "runtime/precision/loss_scaling.h"
#include "state/parameters.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <yoke/optimizer.h>

#define WORD_BYTES 8
#define MAX_COUNT (INT64_C(1) << 62) /* leaves a counter room to go on */

typedef struct coder {
    bool reads;
    char *bytes; /* NULL while a writer only measures */
    size_t count;
    size_t at;
    bool malformed; /* these two stick */
    bool lacks_memory;
} coder;

static bool is_sound(const coder *c) {
    return !c->malformed && !c->lacks_memory;
}

static void expect(coder *c, bool truth) {
    c->malformed |= !truth;
}

static void code_word(coder *c, void *word) {
    expect(c, !c->reads || c->count - c->at >= WORD_BYTES);
    if (!is_sound(c)) {
        return;
    }
    if (c->reads) {
        memcpy(word, c->bytes + c->at, WORD_BYTES);
    } else if (c->bytes) {
        memcpy(c->bytes + c->at, word, WORD_BYTES);
    }
    c->at += WORD_BYTES;
}

/* Gives a number from 0 to `most`, even after a fault. */
static int64_t code_number(coder *c, int64_t value, int64_t most) {
    code_word(c, &value);
    expect(c, value >= 0 && value <= most);
    return is_sound(c) ? value : 0;
}

/* `most` counts the terminator. */
static void code_string(coder *c, const char **string, size_t most) {
    if (c->reads) {
        *string = c->bytes + c->at;
    }
    size_t room = c->reads ? MIN(c->count - c->at, most) : most;
    size_t length = strnlen(*string, room);
    expect(c, length < room);
    if (is_sound(c) && !c->reads && c->bytes) {
        memcpy(c->bytes + c->at, *string, length + 1);
    }
    c->at += is_sound(c) ? length + 1 : 0;
}

static void code_tensor(coder *c, index_entry *e) {
    code_string(c, &e->name, GRAPH_MAX_NAME - 1);
    expect(c, is_sound(c) && *e->name);
    e->type = (yk_dtype)code_number(c, e->type, YK_F16);
    e->shape.rank = (int32_t)code_number(c, e->shape.rank, YK_MAX_RANK);
    for (int axis = 0; axis < e->shape.rank; axis++) {
        e->shape.dims[axis] = code_number(c, e->shape.dims[axis], SHAPE_MAX_ELEMENTS);
    }
    expect(c, shape_valid(e->shape));
}

static void code_kept(coder *c, index_entry *e) {
    code_tensor(c, e);
    e->batch_axis = code_number(c, e->batch_axis, MAX(e->shape.rank - 1, 0));
    e->batch_rows = code_number(c, e->batch_rows, SHAPE_MAX_ELEMENTS);
    expect(c, e->batch_rows ? e->shape.rank > 0 && e->shape.dims[0] % e->batch_rows == 0
                            : e->batch_axis == 0);
}

static void code_stored(coder *c, index_entry *e) {
    code_tensor(c, e);
    e->used = code_number(c, e->used, 1);
    e->storage = (yk_storage)code_number(c, e->storage, YK_STORE_NF4);
    expect(c, e->type == YK_F32 && e->storage != YK_STORE_F32);
    expect(c, e->storage != YK_STORE_NF4 || e->shape.rank == 2);
    if (e->role == ENTRY_BASE) {
        code_word(c, &e->hash);
    }
}

static void code_entry(coder *c, const checkpoint_index *index, index_entry *e) {
    e->role = (entry_role)code_number(c, e->role, ENTRY_BASE);
    if (e->role == ENTRY_KEPT) {
        code_kept(c, e);
    } else if (e->role == ENTRY_STORED || e->role == ENTRY_BASE) {
        code_stored(c, e);
    } else if (e->role == ENTRY_PARAMETER) {
        code_tensor(c, e);
        e->used = code_number(c, e->used, 1);
        expect(c, e->type == YK_F32 || e->type == YK_I32);
    } else if (e == index->entries.items || e[-1].role >= ENTRY_KEPT || e[-1].type != YK_F32) {
        c->malformed = true;
    } else {
        e->name = e[-1].name;
        e->type = YK_F32;
        e->shape = e[-1].shape;
    }
    if (e->role == ENTRY_OPTIMIZER_STATE) {
        e->optimizer = code_number(c, e->optimizer, index->optimizers.count - 1);
        e->slot = code_number(c, e->slot, OPTIMIZER_STATE_VALUES - 1);
        e->updates = code_number(c, e->updates, MAX_COUNT);
    }
}

static void code_position(coder *c, run_position *position) {
    code_word(c, &position->seed);
    code_word(c, &position->random_step);
    code_word(c, &position->loss_scale);
    expect(c, position->loss_scale == 0 || (position->loss_scale >= LOSS_SCALE_MIN &&
                                            position->loss_scale <= LOSS_SCALE_MAX));
    position->good_steps = code_number(c, position->good_steps, MAX_COUNT);
    code_word(c, &position->devices);
    position->share_count = code_number(c, position->share_count, YK_MAX_DEVICES);
    double total = 0;
    for (int d = 0; d < position->share_count; d++) {
        code_word(c, &position->shares[d]);
        expect(c, position->shares[d] >= 0);
        total += position->shares[d];
    }
    expect(c, position->share_count == 0 || fabs(total - 1) < 1e-9);
}

static void code_optimizer(coder *c, index_optimizer *o) {
    o->kind = code_number(c, o->kind, YK_SGD);
    o->updates = code_number(c, o->updates, MAX_COUNT);
    code_word(c, &o->learning_rate);
    expect(c, o->learning_rate == -1 || (o->learning_rate >= 0 && o->learning_rate < FLT_MAX));
}

/* A reader's lists grow item by item, so a false count takes no more memory than its bytes hold. */
static void code_index(coder *c, checkpoint_index *index) {
    code_position(c, &index->position);
    int64_t count = code_number(c, index->optimizers.count, INT32_MAX);
    for (int i = 0; i < count && is_sound(c); i++) {
        c->lacks_memory = c->reads && !LIST_TRY_ADD(index->optimizers, (index_optimizer){0});
        if (is_sound(c)) {
            code_optimizer(c, &index->optimizers.items[i]);
        }
    }
    count = code_number(c, index->entries.count, INT32_MAX);
    for (int i = 0; i < count && is_sound(c); i++) {
        c->lacks_memory = c->reads && !LIST_TRY_ADD(index->entries, (index_entry){0});
        if (is_sound(c)) {
            code_entry(c, index, &index->entries.items[i]);
        }
    }
    code_string(c, &index->choices, INT32_MAX);
}

static bool lacks_second_moment(const checkpoint_index *index, const index_entry *e) {
    return e->role == ENTRY_OPTIMIZER_STATE && e->slot == 0 &&
           index->optimizers.items[e->optimizer].kind != YK_SGD;
}

/* Loading would drop state that is given twice, and keep the context's own where half is given. */
static void check_succession(coder *c, const checkpoint_index *index, const index_entry *before,
                             const index_entry *e) {
    bool is_second = e->role == ENTRY_OPTIMIZER_STATE && e->slot == 1;
    expect(c, is_second == lacks_second_moment(index, before));
    bool is_peak = e->role == ENTRY_OPTIMIZER_STATE && e->slot == 2;
    if (is_second || is_peak) {
        expect(c, before->role == ENTRY_OPTIMIZER_STATE && before->slot == e->slot - 1);
        expect(c, e->optimizer == before->optimizer && e->updates == before->updates);
    } else if (e->role == ENTRY_OPTIMIZER_STATE) {
        expect(c, e->updates > 0);
        expect(c, before->role != ENTRY_OPTIMIZER_STATE || before->optimizer < e->optimizer);
    } else if (e->role == ENTRY_GRADIENT) {
        expect(c, before->role == ENTRY_PARAMETER);
    }
}

static int compare_entries(const void *left, const void *right) {
    const index_entry *a = left;
    const index_entry *b = right;
    int first = index_entry_is_parameter(a) ? ENTRY_PARAMETER : (int)a->role;
    int second = index_entry_is_parameter(b) ? ENTRY_PARAMETER : (int)b->role;
    return first != second ? first - second : strcmp(a->name, b->name);
}

static void check_names_differ(coder *c, const checkpoint_index *index) {
    size_t count = (size_t)index->entries.count;
    index_entry *sorted = malloc(count * sizeof *sorted);
    c->lacks_memory = !sorted;
    if (sorted) {
        memcpy(sorted, index->entries.items, count * sizeof *sorted);
        qsort(sorted, count, sizeof *sorted, compare_entries);
        for (const index_entry *e = sorted + 1; e < sorted + count; e++) {
            expect(c, e->role == ENTRY_OPTIMIZER_STATE || compare_entries(e - 1, e) != 0);
        }
    }
    free(sorted);
}

static void check_entries(coder *c, const checkpoint_index *index) {
    const index_entry *last = &index->entries.items[index->entries.count - 1];
    for (const index_entry *e = index->entries.items; e < last; e++) {
        check_succession(c, index, e, e + 1);
    }
    expect(c, !lacks_second_moment(index, last));
    check_names_differ(c, index);
}

bool index_entry_is_parameter(const index_entry *entry) {
    return entry->role == ENTRY_PARAMETER || entry->role == ENTRY_STORED ||
           entry->role == ENTRY_BASE;
}

uint64_t index_entry_bytes(const index_entry *entry) {
    return entry->role == ENTRY_BASE ? 0
                                     : dtype_bytes(storage_dtype(entry->storage, entry->type),
                                                   (uint64_t)shape_elements(entry->shape));
}

yk_status index_encode(checkpoint_index *index, char **bytes, size_t *count, yk_failure *failure) {
    coder measure = {0};
    code_index(&measure, index);
    if (measure.malformed) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "a checkpoint cannot hold this state");
    }
    *count = measure.at;
    *bytes = malloc(*count);
    if (!*bytes) {
        return FAIL_HOST_MEMORY(failure);
    }
    code_index(&(coder){.bytes = *bytes}, index);
    return YK_OK;
}

yk_status index_decode(const char *path, const char *bytes, size_t count, uint64_t tensor_bytes,
                       checkpoint_index *index, yk_failure *failure) {
    coder c = {true, (char *)bytes, count};
    code_index(&c, index);
    if (is_sound(&c) && index->entries.count > 0) {
        check_entries(&c, index);
    }
    for (int i = 0; i < index->entries.count && is_sound(&c); i++) {
        uint64_t needed = index_entry_bytes(&index->entries.items[i]);
        expect(&c, needed <= tensor_bytes);
        tensor_bytes -= needed;
    }
    if (c.lacks_memory) {
        return FAIL_HOST_MEMORY(failure);
    }
    if (c.malformed || c.at != count || tensor_bytes != 0) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "the checkpoint %s is malformed: its index is wrong at or before byte %zu",
                    path, c.at);
    }
    return YK_OK;
}

void index_free(checkpoint_index *index) {
    free(index->optimizers.items);
    free(index->entries.items);
}
