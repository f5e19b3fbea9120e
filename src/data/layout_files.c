/* A folder whose parts are files: of tokens, of samples, or pairs of IDX files. */
#include "data/layout.h"

#include "base/numbers.h"
#include "os/input.h"

#include <stdlib.h>
#include <string.h>

/* In the order in which they are preferred. */
typedef enum file_kind { FILE_IDX, FILE_BIN, FILE_NPY, FILE_SAFETENSORS, FILE_OTHER } file_kind;

typedef struct part_file {
    const char *path; /* NULL if there is none */
    file_kind kind;
    size_t stem; /* the length of the name without its ending */
    part_name name;
    size_t number_at; /* where its name has a shard's number; 0 if it has none */
} part_file;

typedef struct file_choice {
    part_file best;
    const char *rival; /* is just as good */
} file_choice;

#define DIGITS "0123456789"

/* A shard's number stands alone after the word of its part, as in train-00003-of-00008. Numbers
 * elsewhere tell data sets apart, as in cifar10_train and train_v2. */
static size_t find_shard_number(const char *name, size_t stem) {
    enum { MOST_DIGITS = 9 };
    static const char separators[] = "_-.";
    for (size_t at = 1; at < stem; at++) {
        size_t digits = strspn(name + at, DIGITS);
        if (digits > 0 && digits <= MOST_DIGITS && strchr(separators, name[at - 1]) &&
            strchr(separators, name[at + digits]) && part_name_read(name, at).role != ROLE_NONE) {
            return at;
        }
    }
    return 0;
}

static part_file read_name(const char *path) {
    static const char *const endings[] = {
        [FILE_BIN] = ".bin", [FILE_NPY] = ".npy", [FILE_SAFETENSORS] = ".safetensors"};
    const char *name = path_name(path);
    part_file file = {path, FILE_IDX, part_name_idx_prefix(name)};
    while (!file.stem && ++file.kind < FILE_OTHER) {
        if (name_has_ending(name, endings[file.kind])) {
            file.stem = strlen(name) - strlen(endings[file.kind]);
            break;
        }
    }
    file.name = part_name_read(name, file.stem);
    file.number_at = file.kind == FILE_IDX ? 0 : find_shard_number(name, file.stem);
    return file;
}

bool layout_has_files(const folder_listing *folder, bool beside_pictures) {
    for (int i = 0; i < folder->files.count; i++) {
        part_file file = read_name(folder->files.items[i]);
        if (file.name.role != ROLE_NONE && (!beside_pictures || file.kind == FILE_IDX ||
                                            strcmp(path_name(file.path), "train.bin") == 0)) {
            return true;
        }
    }
    return false;
}

static bool are_shards(const part_file *a, const part_file *b) {
    if (!a->number_at || a->number_at != b->number_at) {
        return false;
    }
    const char *number = path_name(a->path) + a->number_at;
    const char *other = path_name(b->path) + b->number_at;
    return strncmp(path_name(a->path), path_name(b->path), a->number_at) == 0 &&
           strcmp(number + strspn(number, DIGITS), other + strspn(other, DIGITS)) == 0;
}

static bool is_same_part(const part_file *a, const part_file *b) {
    if (are_shards(a, b)) {
        return true;
    }
    return a->kind == FILE_IDX && b->kind == FILE_IDX && a->stem == b->stem &&
           strncmp(path_name(a->path), path_name(b->path), a->stem) == 0;
}

/* A negative `order` says that the file is better than the best so far. */
static void consider(file_choice *choice, const part_file *file, int order) {
    if (!choice->best.path || order < 0) {
        *choice = (file_choice){*file};
    } else if (order == 0 && !choice->rival && !is_same_part(file, &choice->best)) {
        choice->rival = file->path;
    }
}

typedef struct shard {
    long number;
    const char *path;
} shard;

static int compare_shards(const void *left, const void *right) {
    const shard *a = left;
    const shard *b = right;
    return a->number == b->number ? strcmp(a->path, b->path) : (a->number > b->number) * 2 - 1;
}

/* Makes the first shard the best file, and lists the others in order. Files whose numbers do not
 * count on, such as train_16.bin and train_32.bin, are rivals. */
static yk_status gather_shards(const name_list *files, file_choice *choice, name_list *later,
                               yk_failure *failure) {
    if (!choice->best.number_at || choice->rival) {
        return YK_OK;
    }
    shard *shards = calloc((size_t)files->count, sizeof *shards);
    if (!shards) {
        return FAIL_HOST_MEMORY(failure);
    }
    size_t count = 0;
    for (int i = 0; i < files->count; i++) {
        part_file file = read_name(files->items[i]);
        if (are_shards(&file, &choice->best)) {
            shards[count++] =
                (shard){strtol(path_name(file.path) + file.number_at, NULL, 10), file.path};
        }
    }
    qsort(shards, count, sizeof *shards, compare_shards);
    choice->best.path = shards[0].path;
    yk_status status = YK_OK;
    for (size_t i = 1; i < count && status == YK_OK && !choice->rival; i++) {
        if (shards[i].number == shards[i - 1].number + 1) {
            status = names_add(later, shards[i].path, failure);
        } else {
            choice->best.path = shards[i - 1].path;
            choice->rival = shards[i].path;
            names_free(later);
        }
    }
    free(shards);
    return status;
}

static file_choice choose_training(const name_list *files) {
    file_choice choice = {0};
    for (int i = 0; i < files->count; i++) {
        part_file file = read_name(files->items[i]);
        int order = choice.best.name.exact - file.name.exact;
        if (order == 0 && file.name.exact) {
            order = (int)file.kind - (int)choice.best.kind;
        }
        if (file.name.role == ROLE_TRAINING) {
            consider(&choice, &file, order);
        }
    }
    return choice;
}

static bool holds_tokens(file_kind kind) {
    return kind == FILE_BIN || kind == FILE_NPY;
}

static bool is_of_like_kind(const part_file *a, const part_file *b) {
    return a->kind == b->kind || (holds_tokens(a->kind) && holds_tokens(b->kind));
}

static file_choice choose_held_out(const name_list *files, const part_file *training) {
    file_choice choice = {0};
    for (int i = 0; i < files->count; i++) {
        part_file file = read_name(files->items[i]);
        bool suits = !training->path || is_of_like_kind(&file, training);
        int order = part_name_compare(&file.name, &choice.best.name, &training->name);
        if (order == 0) {
            order = (choice.best.kind == training->kind) - (file.kind == training->kind);
        }
        if (suits && file.name.role > ROLE_TRAINING && file.name.role < ROLE_UNLABELLED) {
            consider(&choice, &file, order);
        }
    }
    return choice;
}

/* Weights and scripts lie beside data too, but are not mistaken for it. */
static bool might_be_held_out(const char *path, const part_file *training) {
    part_file file = read_name(path);
    const char *name = path_name(path);
    return is_of_like_kind(&file, training) ||
           part_name_read(name, strlen(name)).role > ROLE_TRAINING;
}

yk_status layout_find_files(const layout_request *request, const folder_listing *folder,
                            data_layout *layout) {
    file_choice training = choose_training(&folder->files);
    TRY(gather_shards(&folder->files, &training, &layout->training_shards, request->failure));
    if (training.rival) {
        return FAIL(request->failure, YK_ERROR_INPUT,
                    "%s has several files for training, such as %s and %s. Name one with --data, "
                    "and the held-out one with --val. Shards are joined if their names count on "
                    "without a gap, as train_001.bin and train_002.bin do",
                    request->path, path_name(training.best.path), path_name(training.rival));
    }
    file_choice held_out = choose_held_out(&folder->files, &training.best);
    TRY(gather_shards(&folder->files, &held_out, &layout->held_out_shards, request->failure));
    layout->names_training = training.best.path != NULL;
    text_add(&layout->training, "%s", training.best.path ? training.best.path : "");
    text_add(held_out.rival ? &layout->doubtful : &layout->held_out, "%s",
             held_out.best.path ? held_out.best.path : "");
    TRY(layout_leave_out_rest(request, folder, layout));
    for (int i = 0; i < layout->left_out.count && !layout->doubtful.length; i++) {
        if (might_be_held_out(layout->left_out.items[i], &training.best)) {
            text_add(&layout->doubtful, "%s", layout->left_out.items[i]);
        }
    }
    return YK_OK;
}
