#include "runtime/ranks.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "runtime/context.h"
#include "runtime/opening.h"
#include "runtime/precision/copies.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

enum { FACT_VERSION, FACT_SEED, FACT_PRECISION, FACT_EXCHANGE, FACT_SHARES, FACT_COUNT };

static const char *const fact_names[FACT_COUNT] = {"Yoke's version", "the seed", "the precision",
                                                   "the gradient exchange", "the shares"};

/* The version comes first in all versions. */
typedef struct greeting {
    phrase facts[FACT_COUNT];
    uint64_t shares_hash;
    uint64_t host;
    uint64_t default_choice; /* a hash of its devices, or 0 if it has named them */
    bool fell_back;
} greeting;

static void write_greeting(const yk_context *yk, const yk_options *options, greeting *own) {
    const char *shares = options->shares ? options->shares : "equal";
    own->facts[FACT_VERSION] = phrase_format("%s", YOKE_VERSION);
    own->facts[FACT_SEED] = phrase_format("%" PRIu64, options->seed);
    own->facts[FACT_PRECISION] = phrase_format("%s", dtype_name(options->precision));
    own->facts[FACT_EXCHANGE] = phrase_format("%s", dtype_name(options->gradient_exchange));
    own->facts[FACT_SHARES] = phrase_format("%.100s", shares);
    own->shares_hash = XXH3_64bits(shares, strlen(shares));
    own->host = group_host(yk->group);
    const selection *s = &yk->device_list->selection;
    own->fell_back = s->fell_back;
    for (int i = 0; !s->named && i < s->count; i++) {
        const yk_device_info *info = yk_device_list_at(yk->device_list, s->chosen[i]);
        phrase identity = phrase_format("%s %s", info->id, info->pci_address);
        own->default_choice =
            XXH3_64bits_withSeed(identity.text, strlen(identity.text), own->default_choice);
        /* Two parts of one card, such as MIG instances, differ only in this. */
        const hal_info *card = &yk->device_list->inventory.devices[s->chosen[i]];
        own->default_choice =
            XXH3_64bits_withSeed(card->uuid, sizeof card->uuid, own->default_choice) | 1;
    }
}

static yk_status compare_greetings(yk_context *yk, yk_failure *failure) {
    const greeting *first = group_payload(yk->group, 0);
    for (int rank = 1; rank < group_size(yk->group); rank++) {
        const greeting *other = group_payload(yk->group, rank);
        for (int i = 0; i < FACT_COUNT; i++) {
            if (strncmp(first->facts[i].text, other->facts[i].text, sizeof(phrase)) != 0 ||
                (i == FACT_SHARES && first->shares_hash != other->shares_hash)) {
                group_note_shared_failure(yk->group);
                return FAIL(failure, YK_ERROR_ARGUMENT,
                            "the ranks disagree on %s: rank 0 has %.100s, and rank %d has %.100s",
                            fact_names[i], first->facts[i].text, rank, other->facts[i].text);
            }
        }
    }
    return YK_OK;
}

/* Ranks that see different cards, as under Slurm's binding, have had them divided already. */
static void divide_devices(yk_context *yk, const greeting *own) {
    int before = 0;
    int sharers = 0;
    int fallen = -1;
    for (int rank = 0; rank < group_size(yk->group); rank++) {
        const greeting *other = group_payload(yk->group, rank);
        bool shares = other->host == own->host && other->default_choice == own->default_choice;
        before += shares && rank < group_rank(yk->group);
        sharers += shares;
        fallen = other->fell_back && fallen < 0 ? rank : fallen;
    }
    if (own->default_choice) {
        selection_take_part(&yk->device_list->selection, before, sharers);
    }
    if (fallen >= 0 && !own->fell_back) {
        context_notice(yk, "rank %d has no usable GPU, and runs on a CPU driver", fallen);
    }
}

yk_status ranks_greet(yk_context *yk, const yk_options *options, yk_status status,
                      yk_failure *failure) {
    if (!yk->group) {
        return status;
    }
    double timeout = opening_timeout(options);
    group_set_timeout(yk->group, timeout, timeout);
    greeting own;
    memset(&own, 0, sizeof own);
    if (status == YK_OK) {
        write_greeting(yk, options, &own);
    }
    TRY(group_exchange_status(
        yk->group, &(status_exchange){"opening its context", status, true, &own, sizeof own},
        failure));
    TRY(compare_greetings(yk, failure));
    divide_devices(yk, &own);
    return YK_OK;
}

yk_status ranks_conclude(yk_context *yk, const char *topic, yk_status status, yk_failure *failure) {
    status = manager_exchange_status(yk->manager, (status_exchange){topic, status}, NULL, failure);
    if (status != YK_OK) {
        copies_drop(yk); /* as any rank has done whose run this failure stopped */
    }
    return status;
}

yk_status ranks_regroup(yk_context *yk, yk_status status, yk_failure *failure) {
    if (!yk || !yk->group) {
        return status;
    }
    bool awaits_disk = group_rank(yk->group) > 0;
    status = group_exchange_status(
        yk->group, &(status_exchange){"ending its work", status, awaits_disk}, failure);
    group_forget_steps(yk->group);
    return status;
}

/* A text that is too long counts as empty. */
static yk_status exchange_with_text(yk_context *yk, const char *topic, const text *words,
                                    yk_failure *failure) {
    const char *own = words->length < GROUP_MAX_PAYLOAD ? text_string(words) : "";
    return group_exchange_status(
        yk->group, &(status_exchange){topic, YK_OK, true, own, strlen(own) + 1}, failure);
}

yk_status ranks_compare_lines(yk_context *yk, const text *lines, yk_failure *failure) {
    if (!yk->group) {
        return YK_OK;
    }
    TRY(exchange_with_text(yk, "comparing options", lines, failure));
    const char *first = group_payload(yk->group, 0);
    for (int rank = 1; rank < group_size(yk->group); rank++) {
        const char *other = group_payload(yk->group, rank);
        size_t at = 0;
        size_t line = 0;
        for (; first[at] && first[at] == other[at]; at++) {
            line = first[at] == '\n' ? at + 1 : line;
        }
        if (first[at] != other[at]) {
            group_note_shared_failure(yk->group);
            return FAIL(failure, YK_ERROR_ARGUMENT,
                        "the ranks disagree: rank 0 has %.*s, and rank %d has %.*s",
                        (int)strcspn(first + line, "\n"), first + line, rank,
                        (int)strcspn(other + line, "\n"), other + line);
        }
    }
    return YK_OK;
}

void ranks_note_reading(yk_context *yk, const void *facts, size_t bytes) {
    group_note_reading(yk->group, facts, bytes);
}

const char *ranks_begin_saving(yk_context *yk, const char *path) {
    group_begin_work(yk->group);
    manager_read_for_first_rank(yk->manager, true);
    return group_rank(yk->group) == 0 ? path : NULL;
}

yk_status ranks_end_saving(yk_context *yk, yk_status status) {
    manager_read_for_first_rank(yk->manager, false);
    bool awaits_disk = group_rank(yk->group) > 0;
    return group_exchange_status(
        yk->group, &(status_exchange){"saving a file", status, awaits_disk}, &yk->error);
}

yk_status ranks_follow_first(yk_context *yk, text *words, yk_failure *failure) {
    if (!yk->group) {
        return YK_OK;
    }
    TRY(exchange_with_text(yk, "recalling a profile", words, failure));
    text_free(words);
    text_add(words, "%s", (const char *)group_payload(yk->group, 0));
    return words->failed ? FAIL_HOST_MEMORY(failure) : YK_OK;
}

void ranks_fingerprint(const yk_context *yk, run_data *data) {
    const executor *e = &yk->executor;
    for (int i = 0; yk->group && i < e->stored.count; i++) {
        data->stored_hash = XXH3_64bits_withSeed(&e->stored.items[i].stored->written_hash,
                                                 sizeof(uint64_t), data->stored_hash);
    }
    for (int id = 0; yk->group && id < e->program.nodes.count; id++) {
        const node *n = &e->program.nodes.items[id];
        if (n->op->kind == OP_INPUT && !n->attributes.leaf.has_own_rows) {
            data->inputs_hash = XXH3_64bits_withSeed(e->inputs.items[n->attributes.leaf.index],
                                                     node_bytes(n), data->inputs_hash);
        } else if (n->op->kind == OP_SCALAR) {
            data->scalars_hash = XXH3_64bits_withSeed(&e->scalars.items[n->attributes.leaf.index],
                                                      sizeof(uint32_t), data->scalars_hash);
        }
    }
}

int yk_rank(const yk_context *yk) {
    return group_rank(yk ? yk->group : NULL);
}

int yk_rank_count(const yk_context *yk) {
    return group_size(yk ? yk->group : NULL);
}

yk_status yk_any_rank(yk_context *yk, bool *flag) {
    if (!yk || !flag) {
        return FAIL(yk ? &yk->error : NULL, YK_ERROR_ARGUMENT, "%s: the flag is NULL", __func__);
    }
    double any = *flag;
    TRY(manager_exchange_status(yk->manager, (status_exchange){"calling yk_any_rank"}, &any,
                                &yk->error));
    *flag = any > 0;
    return YK_OK;
}

/* Automatic shares may change before the step runs, so until they settle every rank reads all. */
int ranks_input_rows(yk_context *yk, yk_dtype type, yk_shape shape, yk_fill_rows *fill,
                     void *user) {
    graph *g = &yk->graph;
    void *rows = NULL;
    int id = call_input(g, type, shape, fill != NULL, &rows);
    if (!rows || !fill) {
        return id;
    }
    node *n = &graph_record(g, id)->node;
    int64_t first = 0;
    int64_t end = shape.rank ? shape.dims[0] : 1;
    size_t row_bytes = (size_t)(node_bytes(n) / (uint64_t)end);
    if (yk->group && shape.rank > 0 && yk->shares.settled) {
        n->attributes.leaf.has_own_rows = true;
        int devices[2];
        manager_local_range(yk->manager, &devices[0], &devices[1]);
        first = machine_first_read_row(&yk->machine, devices[0], shape.dims[0]);
        end = machine_first_read_row(&yk->machine, devices[1], shape.dims[0]);
        if (type == YK_I32) {
            memset(rows, 0, node_bytes(n)); /* a valid index, for the host's checks */
        }
    }
    if (end > first && !fill(user, first, end - first, (char *)rows + (size_t)first * row_bytes)) {
        graph_refuse(g, "the callback could not fill the rows");
    }
    return id;
}

yk_tensor yk_input_rows(yk_context *yk, yk_dtype type, yk_shape shape, yk_fill_rows *fill,
                        void *user) {
    graph *g = call_begin(yk, __func__);
    return g ? call_input_result(g, ranks_input_rows(yk, type, shape, fill, user))
             : (yk_tensor){yk};
}
