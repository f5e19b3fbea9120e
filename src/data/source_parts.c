/* From a request to the samples of one part: which file or folder that is, and of what kind. */
#include "data/source.h"

#include "base/numbers.h"
#include "data/layout.h"
#include "formats/foreign.h"
#include "formats/tokens.h"

#include <string.h>
#include <yoke/ops.h>

typedef struct data_parts {
    data_layout own;      /* of the request's path */
    data_layout other;    /* of its test path, if it has one */
    const char *training; /* either may be NULL */
    const char *held_out;
} data_parts;

static const char *path_or_null(const text *path) {
    return path->length ? path->data : NULL;
}

/* What is scored of a path: its held-out part, or else all that it has. */
static yk_status choose_scored(const char *path, const data_layout *layout, const char **chosen,
                               yk_failure *failure) {
    if (!layout->held_out.length && layout->doubtful.length) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s has no held-out part that Yoke can be sure of: %s has another name than "
                    "val or test, has a rival, or lacks labels such as a sub-folder for each "
                    "class. Name the data to score with --val PATH, which may be the training part",
                    path, layout->doubtful.data);
    }
    *chosen = path_or_null(layout->held_out.length ? &layout->held_out : &layout->training);
    return YK_OK;
}

static yk_status find_parts(const source_request *request, data_parts *parts) {
    const yk_dataset_options *options = &request->options;
    TRY(data_layout_find(&(layout_request){request->path, options, request->failure}, &parts->own));
    parts->training = path_or_null(&parts->own.training);
    parts->held_out = path_or_null(&parts->own.held_out);
    if (options->test_fraction > 0) {
        parts->held_out = parts->training;
    } else if (options->test_path) {
        yk_dataset_options alone = *options;
        alone.test_path = NULL;
        alone.as_release_1 = false;
        TRY(data_layout_find(&(layout_request){options->test_path, &alone, request->failure},
                             &parts->other));
        TRY(choose_scored(options->test_path, &parts->other, &parts->held_out, request->failure));
    }
    return YK_OK;
}

/* Adds a path as seen from `root`, if it lies below that. A folder gets a slash. */
static void add_name(text *name, const char *root, const char *path) {
    size_t length = strlen(root);
    bool inside = length > 0 && strncmp(path, root, length) == 0 &&
                  (path[length] == '/' || (path[length] && root[length - 1] == '/'));
    const char *shown = inside ? path + length + strspn(path + length, "/") : path;
    text_add(name, "%s%s", shown, input_is_folder(path) && !name_has_ending(path, "/") ? "/" : "");
}

static const name_list *later_shards(const data_parts *parts, const char *path) {
    const name_list *own = data_layout_shards(&parts->own, path);
    return own ? own : data_layout_shards(&parts->other, path);
}

static void add_part_name(text *name, const char *root, const data_parts *parts, const char *path) {
    const name_list *shards = later_shards(parts, path);
    add_name(name, root, path);
    if (shards->count > 0) {
        text_add(name, " to %s", path_name(shards->items[shards->count - 1]));
    }
}

static void name_parts(const source_request *request, const data_parts *parts, const char *path,
                       data_source *source) {
    const yk_dataset_options *options = &request->options;
    text *test_name = &source->test_part_name;
    if (options->test_fraction > 0) {
        text_add(test_name, "%g%% of the training data", 100 * options->test_fraction);
    } else if (parts->held_out) {
        add_part_name(test_name, options->test_path ? "" : request->path, parts, parts->held_out);
    }
    text *name = &source->part_name;
    if (options->part == YK_PART_TEST && parts->held_out) {
        text_add(name, "%s", text_string(test_name));
        return;
    }
    if (options->test_fraction > 0) {
        text_add(name, "%g%% of ", 100 - 100 * options->test_fraction);
    } else if (options->part == YK_PART_TEST) {
        text_add(name, parts->own.names_training ? "the training data in " : "all of ");
    }
    add_part_name(name, request->path, parts, path);
}

static yk_status add_left_out(const source_request *request, const char *path, name_list *names) {
    text name = {0};
    add_name(&name, request->path, path);
    yk_status status = names_add(names, text_string(&name), request->failure);
    text_free(&name);
    return status;
}

/* Puts what the layouts leave out before the part's own strays. */
static yk_status list_left_out(const source_request *request, const data_parts *parts,
                               data_source *source) {
    name_list all = {0};
    yk_status status = YK_OK;
    const char *own = path_or_null(&parts->own.held_out);
    if (own && parts->held_out && !input_is_same(own, parts->held_out)) {
        const name_list *shards = &parts->own.held_out_shards;
        status = add_left_out(request, own, &all);
        for (int i = 0; i < shards->count && status == YK_OK; i++) {
            status = add_left_out(request, shards->items[i], &all);
        }
    }
    const name_list *lists[] = {&parts->own.left_out, &parts->other.left_out, &source->left_out};
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        for (int i = 0; i < lists[list]->count && status == YK_OK; i++) {
            status = add_left_out(request, lists[list]->items[i], &all);
        }
    }
    names_free(&source->left_out);
    source->left_out = all;
    return status;
}

/* A safetensors file opens with the length of its header, and then a JSON object. */
static bool is_safetensors(const uint8_t *start, uint64_t bytes) {
    uint64_t length = 0;
    memcpy(&length, start, sizeof length);
    return length <= bytes && memcmp(start + sizeof length, "{\"", 2) == 0;
}

/* The content decides where it can, and otherwise the name. */
static yk_status holds_tokens(const source_request *request, const input_file *file, bool *tokens) {
    *tokens = name_has_ending(file->path, ".bin");
    if (*tokens && request->options.as_release_1) {
        return YK_OK;
    }
    uint8_t start[16] = {0};
    TRY(input_file_read(file, 0, start, (size_t)MIN(sizeof start, file->bytes), request->failure));
    bool has_type = request->options.token_type != YK_TOKENS_DEFAULT &&
                    !name_has_ending(file->path, ".safetensors");
    *tokens =
        tokens_have_header(start) || ((*tokens || has_type) && !is_safetensors(start, file->bytes));
    return *tokens ? YK_OK : foreign_check_data(file, request->failure);
}

static yk_status open_arrays(const source_request *request, const char *path, data_source *source) {
    if (part_name_idx_prefix(path_name(path))) {
        return source_find_idx(request, path, source);
    }
    input_file file;
    TRY(input_file_open(path, &file, request->failure));
    bool tokens = false;
    yk_status status = holds_tokens(request, &file, &tokens);
    input_file_close(&file);
    TRY(status);
    /* A test path is newer than release 1.0. */
    source_request current = *request;
    current.options.as_release_1 &=
        name_has_ending(path, ".bin") &&
        !(request->options.test_path && request->options.part == YK_PART_TEST);
    return tokens ? source_find_tokens(&current, path, source)
                  : source_find_safetensors(request, path, source);
}

static yk_status join_shard(const source_request *request, const char *path, data_source *source) {
    data_source shard = {0};
    yk_status status = open_arrays(request, path, &shard);
    if (status == YK_OK && (shard.labels_overlap != source->labels_overlap ||
                            !shard.lengths.name != !source->lengths.name ||
                            shard.inputs.shape.dims[0] != shard.labels.shape.dims[0] ||
                            source->inputs.shape.dims[0] != source->labels.shape.dims[0])) {
        status =
            FAIL(request->failure, YK_ERROR_INPUT,
                 "%s cannot be joined to %s; the shards must be of one kind, and each needs as "
                 "many labels as samples",
                 path, source->inputs.input.path);
    }
    if (status == YK_OK && shard.lengths.name) {
        status = source_add_lengths(&shard, source, request->failure);
    }
    if (status == YK_OK) {
        status = array_append(&source->inputs, &shard.inputs, request->failure);
    }
    if (status == YK_OK) {
        status = array_append(&source->labels, &shard.labels, request->failure);
    }
    for (int i = 0; i < shard.left_out.count && status == YK_OK; i++) {
        if (names_find(&source->left_out, shard.left_out.items[i]) < 0) {
            status = names_add(&source->left_out, shard.left_out.items[i], request->failure);
        }
    }
    source_close(&shard);
    return status;
}

static yk_status open_shards(const source_request *request, const char *first,
                             const name_list *later, data_source *source) {
    TRY(open_arrays(request, first, source));
    TRY(source->lengths.name ? source_add_lengths(source, source, request->failure) : YK_OK);
    for (int i = 0; i < later->count; i++) {
        TRY(join_shard(request, later->items[i], source));
    }
    return source->labels_overlap ? source_cut_tokens(request, source) : YK_OK;
}

static yk_status list_quietly(const source_request *request, const data_parts *parts,
                              const char *path, data_source *other) {
    source_request quiet = *request;
    quiet.options.on_notice = NULL;
    return source_find_pictures(&quiet, path, path_or_null(&parts->own.held_out), other);
}

/* The classes that the labels should count, if not the part's own. */
static yk_status find_known_classes(const source_request *request, const data_parts *parts,
                                    const char *path, name_list *known) {
    const yk_recipe *like = request->options.own_classes ? NULL : request->options.like;
    for (int64_t i = 0; like && i < like->class_name_count; i++) {
        TRY(names_add(known, like->class_names[i], request->failure));
    }
    if (known->count > 0 || !parts->training || path == parts->training ||
        !input_is_folder(parts->training)) {
        return YK_OK;
    }
    data_source other = {0};
    yk_status status = list_quietly(request, parts, parts->training, &other);
    *known = other.class_names;
    other.class_names = (name_list){0};
    source_close(&other);
    return status;
}

/* So that one refusal lists the damage of both parts. */
static void add_held_out_damage(const source_request *request, const data_parts *parts,
                                const char *name, name_list *damage) {
    source_request test = *request;
    test.options.part = YK_PART_TEST;
    test.failure = NULL;
    data_source other = {0};
    text_add(&other.part_name, "%s", name);
    if (list_quietly(&test, parts, parts->held_out, &other) == YK_OK &&
        (test.options.test_fraction == 0 ||
         source_split(&test, parts->held_out, &other) == YK_OK)) {
        source_check_pictures(&test, true, &other, damage);
    }
    source_close(&other);
}

static yk_status check_pictures(const source_request *request, const data_parts *parts,
                                data_source *source) {
    const yk_dataset_options *options = &request->options;
    name_list damage = {0};
    bool decodes = !options->as_release_1 || options->skip_damaged;
    yk_status status = source_check_pictures(request, decodes, source, &damage);
    if (status == YK_OK && damage.count > 0 && !options->skip_damaged &&
        options->part == YK_PART_TRAINING && parts->held_out) {
        add_held_out_damage(request, parts, text_string(&source->test_part_name), &damage);
    }
    if (status == YK_OK) {
        status = source_report_damage(request, source_has_pictures(source), &damage);
    }
    names_free(&damage);
    return status;
}

static yk_status open_pictures(const source_request *request, const data_parts *parts,
                               const char *path, data_source *source) {
    TRY(source_find_pictures(request, path, path_or_null(&parts->own.held_out), source));
    name_list known = {0};
    yk_status status = find_known_classes(request, parts, path, &known);
    if (status == YK_OK && known.count > 0) {
        status = source_adopt_classes(request, path, &known, source);
    }
    names_free(&known);
    TRY(status);
    TRY(request->options.test_fraction > 0 ? source_split(request, path, source) : YK_OK);
    return check_pictures(request, parts, source);
}

static yk_status open_part(const source_request *request, const data_parts *parts,
                           data_source *source) {
    bool is_test = request->options.part == YK_PART_TEST;
    const char *path = is_test ? parts->held_out : parts->training;
    if (is_test && !path) {
        TRY(choose_scored(request->path, &parts->own, &path, request->failure));
    }
    if (!path) {
        return FAIL(request->failure, YK_ERROR_INPUT,
                    "%s has no training part, such as train/, train.bin or "
                    "train-images-idx3-ubyte; name the file or folder to train on with --data",
                    request->path);
    }
    name_parts(request, parts, path, source);
    TRY(source->part_name.failed || source->test_part_name.failed
            ? FAIL_HOST_MEMORY(request->failure)
            : YK_OK);
    if (input_is_folder(path)) {
        TRY(open_pictures(request, parts, path, source));
    } else {
        TRY(open_shards(request, path, later_shards(parts, path), source));
        TRY(source_check_arrays(request, source));
        TRY(request->options.test_fraction > 0 ? source_split(request, path, source) : YK_OK);
    }
    if (source->starts) {
        source_measure_lengths(source);
    }
    return list_left_out(request, parts, source);
}

yk_status source_open(const source_request *request, data_source *source) {
    data_parts parts = {0};
    yk_status status = find_parts(request, &parts);
    if (status == YK_OK) {
        status = open_part(request, &parts, source);
    }
    data_layout_free(&parts.own);
    data_layout_free(&parts.other);
    return status;
}

yk_status source_open_pictures(const source_request *request, const char *const *paths,
                               size_t count, data_source *source) {
    for (size_t i = 0; i < count; i++) {
        TRY(names_add(&source->pictures, paths[i], request->failure));
        if (!LIST_TRY_ADD(source->picture_labels, YK_IGNORED_LABEL)) {
            return FAIL_HOST_MEMORY(request->failure);
        }
    }
    name_list damage = {0};
    yk_status status = source_check_pictures(request, false, source, &damage);
    if (status == YK_OK) {
        status = source_report_damage(request, false, &damage);
    }
    names_free(&damage);
    return status;
}
