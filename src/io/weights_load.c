/* From a weight file to parameters: choose the entries, check them all, and only then write. */
#include "base/filter.h"
#include "base/numbers.h"
#include "base/shape.h"
#include "io/checkpoint_weights.h"
#include "io/weight_names.h"
#include "io/weights_file.h"
#include "runtime/loading.h"
#include "runtime/parts.h"
#include "runtime/storage.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <yoke/parameters.h>

enum { PIECE = 4096, MAX_NAMED = 5 };

/* An entry of the file, under the name that it gets in the context. */
typedef struct weight {
    const char *name;
    const weight_entry *entry;
    bool is_tied; /* so that it has this name alone */
} weight;

typedef struct loader {
    yk_context *yk;
    yk_weights_options options;
    yk_weights *file;
    const char *path;
    name_list names;
    LIST(weight) chosen;  /* sorted by name */
    LIST(weight) unread;  /* those of a type that is not read */
    bool new_head;        /* the file's is left out, or it has none */
    int64_t file_classes; /* of that head, or 0 */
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

/* Whether a term spells out a wrapper, and matches. */
static bool is_named_by(const char *filter, const char *name) {
    bool named = false;
    for (filter_term part; !named && filter_next_term(&filter, &part);) {
        named = memmem(part.pattern, (size_t)part.length, "module", 6) &&
                filter_term_matches(&part, name);
    }
    return named;
}

/* Whether the context or the options show that the model has this name. */
static bool is_known(const loader *load, const char *name) {
    const yk_weights_options *options = &load->options;
    bool known = yk_parameter_find(load->yk, name) || is_named_by(options->filter, name) ||
                 (options->head && weight_name_within(name, options->head));
    for (size_t i = 0; i < options->tie_count && !known; i++) {
        known =
            strcmp(name, options->ties[i].key) == 0 || strcmp(name, options->ties[i].value) == 0;
    }
    return known;
}

/* The stored key comes first, and then the same with one wrapper less at a time. */
static const char *next_spelling(const weight_entry *entry, const char *key) {
    return entry->contested ? NULL : weight_key_unwrap(key);
}

/* The name for one spelling of a key, which the loader keeps. NULL outside the file scope. */
static yk_status name_for(loader *load, const char *key, const char **name) {
    const char *rest = weight_name_within(key, load->options.file_scope);
    TRY(rest ? weight_name_add(&load->names, load->options.scope, rest, &load->failure) : YK_OK);
    *name = rest ? load->names.items[load->names.count - 1] : NULL;
    return YK_OK;
}

/* Takes the most exact spelling that the model is known to have, and else the file's usual one.
 * The others become second names, since only the first step may show which the model has. */
static yk_status choose_name(loader *load, const weight_entry *entry, const char **chosen) {
    *chosen = NULL;
    bool is_usual = false;
    for (const char *key = entry->stored->name; key; key = next_spelling(entry, key)) {
        const char *name = NULL;
        TRY(name_for(load, key, &name));
        if (name && is_known(load, name)) {
            *chosen = name;
            break;
        }
        *chosen = name && !is_usual ? name : *chosen;
        is_usual = is_usual || (name && key == entry->view.key);
    }
    return YK_OK;
}

static yk_status consider(loader *load, const weight_entry *entry) {
    const yk_weights_options *options = &load->options;
    weight w = {.entry = entry};
    /* No layer can ask for an empty parameter. */
    TRY(entry->stored->bytes > 0 ? choose_name(load, entry, &w.name) : YK_OK);
    for (size_t i = 0; w.name && i < options->tie_count; i++) {
        if (strcmp(w.name, options->ties[i].key) == 0) {
            w = (weight){options->ties[i].value, entry, true};
            TRY(names_add(&load->names, w.name, &load->failure));
        }
    }
    if (!w.name || !filter_matches(options->filter, w.name)) {
        return YK_OK;
    }
    bool added =
        entry->stored->unread_type ? LIST_TRY_ADD(load->unread, w) : LIST_TRY_ADD(load->chosen, w);
    return added ? YK_OK : FAIL_HOST_MEMORY(&load->failure);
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
    int remaining = 0;
    for (int i = 0; i < load->chosen.count; i++) {
        if (remaining > 0 && compare_names(&all[remaining - 1], &all[i]) == 0) {
            TRY(check_tie(&all[remaining - 1], &all[i], load->path, &load->failure));
        } else {
            all[remaining++] = all[i];
        }
    }
    load->chosen.count = remaining;
    return YK_OK;
}

static void drop_other_head(loader *load) {
    weight *all = load->chosen.items;
    for (int i = 0; i < load->chosen.count; i++) {
        const char *rest = weight_name_within(all[i].name, load->options.head);
        if (rest && strcmp(rest, "weight") == 0) {
            load->file_classes = all[i].entry->view.shape.dims[0];
        }
    }
    load->new_head = load->file_classes != load->options.classes;
    int remaining = 0;
    for (int i = 0; i < load->chosen.count; i++) {
        if (!load->new_head || !weight_name_within(all[i].name, load->options.head)) {
            all[remaining++] = all[i];
        }
    }
    load->chosen.count = remaining;
}

/* To the failure's message. */
static yk_status add_first_keys(loader *load) {
    text keys = {0};
    weights_add_first_keys(load->file, &keys);
    failure_set(&load->failure, YK_ERROR_INPUT, "%s; %s", load->failure.message,
                text_string(&keys));
    text_free(&keys);
    return YK_ERROR_INPUT;
}

static yk_status choose(loader *load) {
    const yk_weights_options *options = &load->options;
    for (size_t i = 0; i < load->file->info.entries; i++) {
        TRY(consider(load, &load->file->entries[i]));
    }
    if (weight_names_check(&load->names, load->path, options->file_scope, options->filter,
                           YK_ERROR_INPUT, &load->failure) != YK_OK) {
        return add_first_keys(load);
    }
    if (load->chosen.count > 0) {
        qsort(load->chosen.items, (size_t)load->chosen.count, sizeof(weight), compare_names);
    }
    TRY(merge_ties(load));
    if (options->head && options->classes > 0) {
        drop_other_head(load);
    }
    /* Files from before PyTorch 0.4.1 lack the counters, and PyTorch too lets that pass. */
    text_add(&load->required, "!*num_batches_tracked%s%s,%s", load->new_head ? ",!" : "",
             load->new_head ? options->head : "", options->filter);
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
    return status == YK_OK ? YK_OK : add_first_keys(load);
}

/* Ends the message `the model uses "NAME", which FILE `. */
static phrase unread_reason(const weight *w) {
    return phrase_format("holds as %s, a type that Yoke does not read; convert it to F32 or BF16",
                         w->entry->view.type);
}

static yk_status check_unread(loader *load) {
    for (int i = 0; i < load->unread.count; i++) {
        const weight *w = &load->unread.items[i];
        if (yk_parameter_find(load->yk, w->name)) {
            return FAIL(&load->failure, YK_ERROR_INPUT, "the model uses \"%s\", which %s %s",
                        w->name, load->path, unread_reason(w).text);
        }
    }
    return YK_OK;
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

static bool is_quantized(const loader *load, const weight *w) {
    return load->options.storage == YK_STORE_NF4 && type_of(w) == YK_F32 &&
           w->entry->view.shape.rank == 2 && filter_matches(load->options.quantize, w->name);
}

/* A mistyped filter would leave the matrices at several times their expected size. */
static yk_status check_quantizing(loader *load) {
    const char *filter = load->options.storage == YK_STORE_NF4 ? load->options.quantize : NULL;
    for (filter_term part; filter_next_term(&filter, &part);) {
        bool used = part.excludes;
        for (int i = 0; i < load->chosen.count && !used; i++) {
            const weight *w = &load->chosen.items[i];
            used = is_quantized(load, w) && filter_term_matches(&part, w->name);
        }
        if (!used) {
            return FAIL(&load->failure, YK_ERROR_INPUT,
                        "%s has no matrix that \"%.*s\" in the filter .quantize matches",
                        load->path, part.length, part.pattern);
        }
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
    TRY(check_quantizing(load));
    TRY(check_unread(load));
    TRY(compare_with_model(load));
    return load->file->is_checkpoint ? checkpoint_weights_verify(path, &load->failure) : YK_OK;
}

static yk_storage storage_for(const loader *load, const weight *w) {
    yk_storage asked = load->options.storage;
    if (asked == YK_STORE_F32 || type_of(w) != YK_F32) {
        return storage_of_name(load->yk, w->name, type_of(w), w->entry->view.shape);
    }
    if (asked == YK_STORE_F16 || asked == YK_STORE_BF16 || is_quantized(load, w)) {
        return asked;
    }
    element_type type = w->entry->stored->type;
    return type == ELEMENT_F16    ? YK_STORE_F16
           : type == ELEMENT_BF16 ? YK_STORE_BF16
                                  : YK_STORE_AS_IN_FILE;
}

static loading_value value_of(const loader *load, weight *w) {
    return (loading_value){load->path,           w->name,    type_of(w), w->entry->view.shape,
                           storage_for(load, w), read_piece, w};
}

/* Takes all the memory first, since new parameters can be taken back and old values cannot. */
static yk_status write_chosen(loader *load) {
    weight *end = load->chosen.items + load->chosen.count;
    for (weight *w = load->chosen.items; w < end; w++) {
        const loading_value v = value_of(load, w);
        TRY(loading_reserve(load->yk, &v));
    }
    for (weight *w = load->chosen.items; w < end; w++) {
        const loading_value v = value_of(load, w);
        TRY(loading_write(load->yk, &v));
        parameter *p = parameter_find(context_parameters(load->yk), w->name);
        p->file_type =
            element_is_float(w->entry->stored->type) ? w->entry->stored->type : p->file_type;
        /* A run may replace its checkpoint, so the next one must not depend on it. */
        p->is_base = v.storage != YK_STORE_F32 && !load->file->is_checkpoint;
    }
    return YK_OK;
}

static yk_status add_second_names(loader *load, const weight *w) {
    const char *exact = w->entry->stored->name;
    for (const char *key = exact; key && !w->is_tied && next_spelling(w->entry, exact);
         key = next_spelling(w->entry, key)) {
        const char *second = NULL;
        if (name_for(load, key, &second) != YK_OK) {
            return context_report(load->yk, &load->failure);
        }
        TRY(second ? loading_add_name(load->yk, w->name, second) : YK_OK);
    }
    return YK_OK;
}

static yk_status expect_use(const loader *load) {
    name_list names = {0};
    yk_failure failure;
    yk_status status = YK_OK;
    for (int i = 0; !load->options.used_later && i < load->chosen.count && status == YK_OK; i++) {
        status = names_add(&names, load->chosen.items[i].name, &failure);
    }
    status = status == YK_OK ? loading_expect_use(load->yk, load->path, &names)
                             : context_report(load->yk, &failure);
    names_free(&names);
    return status;
}

/* Keeps the model from drawing at random what the file should have given. */
static yk_status require_the_rest(const loader *load) {
    for (int i = 0; i < load->unread.count; i++) {
        const weight *w = &load->unread.items[i];
        TRY(loading_require(load->yk, load->path, w->name, "", unread_reason(w).text));
    }
    if (load->options.allow_missing) {
        return YK_OK;
    }
    text reason = {0};
    text_add(&reason, "lacks; ");
    weights_add_first_keys(load->file, &reason);
    text_add(&reason, ". Check that the file is for this model, and that its keys are the "
                      "model's names; .file_scope of yk_weights_load takes a prefix off them");
    yk_status status = loading_require(load->yk, load->path, load->options.scope,
                                       load->required.data, text_string(&reason));
    text_free(&reason);
    return status;
}

static void tell_of_new_head(const loader *load) {
    const yk_weights_options *options = &load->options;
    if (load->file_classes) {
        context_notice(load->yk,
                       "%s has %" PRId64 " classes, so its head \"%s\" is replaced by a new one "
                       "with %" PRId64,
                       load->path, load->file_classes, options->head, options->classes);
    } else {
        context_notice(load->yk,
                       "%s has no head \"%s\", so a new one with %" PRId64 " classes is made",
                       load->path, options->head, options->classes);
    }
}

static yk_status write_all(loader *load) {
    size_t before = yk_parameter_count(load->yk);
    yk_status status = load->chosen.count > 0 ? write_chosen(load) : YK_OK;
    if (status != YK_OK) {
        loading_truncate(load->yk, before);
        return status;
    }
    if (load->new_head) {
        tell_of_new_head(load);
    }
    for (int i = 0; i < load->chosen.count; i++) {
        TRY(add_second_names(load, &load->chosen.items[i]));
    }
    TRY(expect_use(load));
    return require_the_rest(load);
}

yk_status yk_weights_load(yk_context *yk, const char *path, const yk_weights_options *options) {
    TRY(context_between_steps(yk, __func__));
    loader load = {.yk = yk};
    yk_status status = prepare(&load, path, options) == YK_OK ? write_all(&load)
                                                              : context_report(yk, &load.failure);
    text_free(&load.required);
    free(load.chosen.items);
    free(load.unread.items);
    names_free(&load.names);
    yk_weights_close(load.file);
    return status;
}
