/* From a weight file to parameters: choose the entries, check them all, and only then write. */
#include "base/filter.h"
#include "base/numbers.h"
#include "base/shape.h"
#include "io/weight_names.h"
#include "io/weights_file.h"
#include "runtime/loading.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <yoke/parameters.h>

enum { PIECE = 4096, MAX_NAMED = 5 };

/* An entry of the file, under the name that it gets in the context. */
typedef struct weight {
    const char *name;
    const weight_entry *entry;
} weight;

typedef struct loader {
    yk_context *yk;
    yk_weights_options options;
    yk_weights *file;
    const char *path;
    name_list names;
    LIST(weight) chosen;  /* sorted by name */
    int64_t file_classes; /* of a head that is left out, else 0 */
    text required;        /* a filter of the names in the scope that the file must have */
    yk_failure failure;
} loader;

static yk_dtype type_of(const weight *w) {
    return element_is_float(w->entry->stored->type) ? YK_F32 : YK_I32;
}

static yk_status read_piece(void *user, int64_t first, int64_t count, void *data,
                            yk_failure *failure) {
    const weight *w = user;
    return safetensors_read(w->entry->shard, w->entry->stored, (uint64_t)first, (size_t)count,
                            type_of(w), data, failure);
}

static yk_status consider(loader *load, const weight_entry *entry) {
    const yk_weights_options *options = &load->options;
    const char *rest = weight_name_within(entry->view.key, options->file_scope);
    if (!rest || entry->stored->bytes == 0) {
        return YK_OK; /* no layer can ask for an empty parameter */
    }
    TRY(weight_name_add(&load->names, options->scope, rest, &load->failure));
    const char *name = load->names.items[load->names.count - 1];
    for (size_t i = 0; i < options->tie_count; i++) {
        if (strcmp(name, options->ties[i].key) == 0) {
            name = options->ties[i].value;
            TRY(names_add(&load->names, name, &load->failure));
        }
    }
    bool kept =
        !filter_matches(options->filter, name) || LIST_TRY_ADD(load->chosen, (weight){name, entry});
    return kept ? YK_OK : FAIL_HOST_MEMORY(&load->failure);
}

static int compare_names(const void *left, const void *right) {
    return strcmp(((const weight *)left)->name, ((const weight *)right)->name);
}

static yk_status check_tie(weight *a, weight *b, const char *path, yk_failure *failure) {
    yk_shape shape = a->entry->view.shape;
    bool equal = type_of(a) == type_of(b) && shape_equal(shape, b->entry->view.shape);
    for (int64_t first = 0; equal && first < shape_elements(shape); first += PIECE) {
        uint32_t pieces[2][PIECE];
        int64_t count = MIN(shape_elements(shape) - first, PIECE);
        TRY(read_piece(a, first, count, pieces[0], failure));
        TRY(read_piece(b, first, count, pieces[1], failure));
        equal = memcmp(pieces[0], pieces[1], (size_t)count * sizeof(uint32_t)) == 0;
    }
    return equal ? YK_OK
                 : FAIL(failure, YK_ERROR_INPUT,
                        "%s: \"%s\" and \"%s\" differ, but the model ties them; check that the "
                        "file is for this model, or remove one",
                        path, a->entry->view.key, b->entry->view.key);
}

static yk_status merge_ties(loader *load) {
    weight *all = load->chosen.items;
    int kept = 0;
    for (int i = 0; i < load->chosen.count; i++) {
        if (kept > 0 && compare_names(&all[kept - 1], &all[i]) == 0) {
            TRY(check_tie(&all[kept - 1], &all[i], load->path, &load->failure));
        } else {
            all[kept++] = all[i];
        }
    }
    load->chosen.count = kept;
    return YK_OK;
}

static void drop_other_head(loader *load) {
    weight *all = load->chosen.items;
    for (int i = 0; i < load->chosen.count; i++) {
        const char *rest = weight_name_within(all[i].name, load->options.head);
        int64_t outputs = all[i].entry->view.shape.dims[0];
        if (rest && strcmp(rest, "weight") == 0 && outputs != load->options.classes) {
            load->file_classes = outputs;
        }
    }
    int kept = 0;
    for (int i = 0; i < load->chosen.count; i++) {
        if (!load->file_classes || !weight_name_within(all[i].name, load->options.head)) {
            all[kept++] = all[i];
        }
    }
    load->chosen.count = kept;
}

static yk_status choose(loader *load) {
    const yk_weights_options *options = &load->options;
    for (size_t i = 0; i < load->file->info.entries; i++) {
        TRY(consider(load, &load->file->entries[i]));
    }
    TRY(weight_names_check(&load->names, load->path, options->file_scope, options->filter,
                           YK_ERROR_INPUT, &load->failure));
    if (load->chosen.count > 0) {
        qsort(load->chosen.items, (size_t)load->chosen.count, sizeof(weight), compare_names);
    }
    TRY(merge_ties(load));
    if (options->head && options->classes > 0) {
        drop_other_head(load);
    }
    /* Files from before PyTorch 0.4.1 lack the counters, and PyTorch too lets that pass. */
    text_add(&load->required, "!*num_batches_tracked%s%s,%s", load->file_classes ? ",!" : "",
             load->file_classes ? options->head : "", options->filter);
    return load->required.failed ? FAIL_HOST_MEMORY(&load->failure) : YK_OK;
}

/* The first few of some faults, and their number. */
typedef struct fault_list {
    text words;
    int count;
} fault_list;

static bool names_another(fault_list *faults) {
    if (faults->count > 0 && faults->count <= MAX_NAMED) {
        text_add(&faults->words, faults->count < MAX_NAMED ? "; " : "; ...");
    }
    return faults->count++ < MAX_NAMED;
}

static void compare_parameter(loader *load, const yk_parameter_info *p, fault_list *faults) {
    const weight *w = load->chosen.count > 0
                          ? bsearch(&(weight){p->name}, load->chosen.items,
                                    (size_t)load->chosen.count, sizeof(weight), compare_names)
                          : NULL;
    if (!w) {
        bool missing = !load->options.allow_missing && !p->source &&
                       weight_name_within(p->name, load->options.scope) &&
                       filter_matches(load->required.data, p->name);
        if (missing && names_another(faults)) {
            text_add(&faults->words, "\"%s\" is missing", p->name);
        }
        return;
    }
    yk_shape shape = w->entry->view.shape;
    if ((p->type != type_of(w) || !shape_equal(p->shape, shape)) && names_another(faults)) {
        text_add(&faults->words, "\"%s\" is %s %s there, but %s %s in the model", p->name,
                 dtype_name(type_of(w)), shape_phrase(shape).text, dtype_name(p->type),
                 shape_phrase(p->shape).text);
    }
}

static yk_status compare_with_model(loader *load) {
    fault_list faults = {0};
    for (size_t i = 0; i < yk_parameter_count(load->yk); i++) {
        compare_parameter(load, yk_parameter_at(load->yk, i), &faults);
    }
    yk_status status =
        faults.count == 0
            ? YK_OK
            : FAIL(&load->failure, YK_ERROR_INPUT,
                   "%s does not fit %d of the model's parameters: %s. Check that the file is for "
                   "this model, or leave them out with a filter",
                   load->path, faults.count, text_string(&faults.words));
    text_free(&faults.words);
    return status;
}

/* Only reading shows whether integers fit. */
static yk_status check_integers(weight *w, yk_failure *failure) {
    int64_t total = type_of(w) == YK_I32 ? shape_elements(w->entry->view.shape) : 0;
    for (int64_t first = 0; first < total; first += PIECE) {
        int32_t piece[PIECE];
        TRY(read_piece(w, first, MIN(total - first, PIECE), piece, failure));
    }
    return YK_OK;
}

static yk_status prepare(loader *load, const char *path, const yk_weights_options *options) {
    TRY(weight_options_read("yk_weights_load", path, options, &load->options, &load->failure));
    TRY(yk_weights_open(path, &load->file, &load->failure));
    load->path = load->file->shards.path;
    TRY(choose(load));
    for (int i = 0; i < load->chosen.count; i++) {
        TRY(check_integers(&load->chosen.items[i], &load->failure));
    }
    return compare_with_model(load);
}

/* Takes all the memory first, since new parameters can be taken back and old values cannot. */
static yk_status write_chosen(loader *load) {
    weight *end = load->chosen.items + load->chosen.count;
    for (const weight *w = load->chosen.items; w < end; w++) {
        TRY(loading_reserve(load->yk, load->path, w->name, type_of(w), w->entry->view.shape));
    }
    for (weight *w = load->chosen.items; w < end; w++) {
        TRY(loading_write_pieces(load->yk, load->path, w->name, type_of(w), w->entry->view.shape,
                                 read_piece, w));
    }
    return YK_OK;
}

static yk_status write_all(loader *load) {
    size_t before = yk_parameter_count(load->yk);
    yk_status status = load->chosen.count > 0 ? write_chosen(load) : YK_OK;
    if (status != YK_OK) {
        loading_truncate(load->yk, before);
        return status;
    }
    if (load->file_classes) {
        context_notice(load->yk,
                       "%s has %" PRId64 " classes, so its head \"%s\" is replaced by a new one "
                       "with %" PRId64,
                       load->path, load->file_classes, load->options.head, load->options.classes);
    }
    return load->options.allow_missing
               ? YK_OK
               : loading_require(load->yk, load->path, load->options.scope, load->required.data);
}

yk_status yk_weights_load(yk_context *yk, const char *path, const yk_weights_options *options) {
    TRY(context_between_steps(yk, __func__));
    loader load = {.yk = yk};
    yk_status status = prepare(&load, path, options) == YK_OK ? write_all(&load)
                                                              : context_report(yk, &load.failure);
    text_free(&load.required);
    free(load.chosen.items);
    names_free(&load.names);
    yk_weights_close(load.file);
    return status;
}
