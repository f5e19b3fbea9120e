/* A folder whose parts are files: of tokens, of samples, or pairs of IDX files. */
#include "data/layout.h"

#include "base/input.h"
#include "base/numbers.h"

#include <string.h>

/* In the order in which they are preferred. */
typedef enum file_kind { FILE_IDX, FILE_BIN, FILE_NPY, FILE_SAFETENSORS, FILE_OTHER } file_kind;

typedef struct part_file {
    const char *path; /* NULL if there is none */
    file_kind kind;
    size_t stem; /* the length of the name without its ending */
    part_name name;
} part_file;

typedef struct file_choice {
    part_file best;
    const char *rival; /* is just as good */
} file_choice;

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

static bool is_same_part(const part_file *a, const part_file *b) {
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
    if (training.rival) {
        return FAIL(request->failure, YK_ERROR_INPUT,
                    "%s has several files for training, such as %s and %s, and one is read; name "
                    "it with --data and the held-out one with --val, or np.concatenate their "
                    "arrays into one file",
                    request->path, path_name(training.best.path), path_name(training.rival));
    }
    file_choice held_out = choose_held_out(&folder->files, &training.best);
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
