/* Whether the sub-folders of a folder of pictures are its parts or its classes. A name alone does
 * not tell, since "train" is a vehicle too: a part also has sub-folders of its own. */
#include "data/layout.h"

#include "data/picture_folder.h"
#include "os/input.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct top_folders {
    const layout_request *request;
    const folder_listing *listing;
    LIST(picture_folder) all;    /* those that hold pictures */
    const picture_folder *named; /* the one that the options give as the held-out data, or NULL */
} top_folders;

bool layout_has_pictures(const folder_listing *folder) {
    bool found = false;
    for (int i = 0; i < folder->folders.count && !found; i++) {
        found = folder_holds_pictures(folder->folders.items[i]);
    }
    return found;
}

static bool has_classes(const picture_folder *folder) {
    return folder->classes.count > 0;
}

static bool share_classes(const picture_folder *a, const picture_folder *b) {
    return a && b && picture_folder_shared(a, &b->classes) > 0;
}

static yk_status look_at_all(top_folders *top) {
    const layout_request *request = top->request;
    for (int i = 0; i < top->listing->folders.count; i++) {
        picture_folder folder;
        yk_status status = picture_folder_look(top->listing->folders.items[i],
                                               request->options->like, &folder, request->failure);
        bool counts = status == YK_OK && (folder.has_pictures || has_classes(&folder));
        if (counts && LIST_TRY_ADD(top->all, folder)) {
            continue;
        }
        picture_folder_free(&folder);
        TRY(counts ? FAIL_HOST_MEMORY(request->failure) : YK_OK);
        /* Beside the parts, a folder such as lost+found may be unreadable. */
        TRY(folder.name.role == ROLE_NONE && status == YK_ERROR_INPUT ? YK_OK : status);
    }
    const char *test_path = request->options->test_path;
    for (int i = 0; i < top->all.count; i++) {
        const picture_folder *folder = &top->all.items[i];
        if (test_path && (input_is_same(folder->entry, test_path) ||
                          input_is_same(text_string(&folder->path), test_path))) {
            top->named = folder;
        }
    }
    return YK_OK;
}

static yk_status refuse_doubt(const top_folders *top, const picture_folder *part,
                              const picture_folder *other) {
    return FAIL(top->request->failure, YK_ERROR_INPUT,
                "cannot tell whether \"%s\" and \"%s\" in %s are classes, or parts of the data. If "
                "each folder there is a class, give --no-parts. Otherwise name the training part, "
                "as in --data %s, and any held-out part with --val",
                path_name(part->entry), path_name(other->entry), top->request->path,
                text_string(&part->path));
}

static yk_status choose_training(const top_folders *top, const picture_folder **chosen) {
    const picture_folder *rival = NULL;
    for (int i = 0; i < top->all.count; i++) {
        const picture_folder *folder = &top->all.items[i];
        if (folder->name.role != ROLE_TRAINING || !has_classes(folder) || folder == top->named) {
            continue;
        }
        if (!*chosen || folder->name.exact > (*chosen)->name.exact) {
            *chosen = folder;
            rival = NULL;
        } else if (folder->name.exact == (*chosen)->name.exact) {
            rival = folder;
        }
    }
    /* The training part may be scored too, if that is asked for. */
    if (!*chosen && top->named && top->named->name.role == ROLE_TRAINING) {
        *chosen = top->named;
    }
    return rival ? refuse_doubt(top, *chosen, rival) : YK_OK;
}

/* NULL if there is none, or if two are equally good. `training` may be NULL. */
static const picture_folder *choose_held_out(const top_folders *top,
                                             const picture_folder *training) {
    const picture_folder *best = NULL;
    bool tied = false;
    for (int i = 0; i < top->all.count; i++) {
        const picture_folder *folder = &top->all.items[i];
        if (folder->name.role <= ROLE_TRAINING || folder->name.role == ROLE_UNLABELLED ||
            !has_classes(folder)) {
            continue;
        }
        int order = best ? share_classes(training, best) - share_classes(training, folder) : -1;
        if (order == 0) {
            order =
                part_name_compare(&folder->name, &best->name, training ? &training->name : NULL);
        }
        tied = order == 0 || (tied && order > 0);
        best = order < 0 ? folder : best;
    }
    return tied ? NULL : best;
}

/* "test" and "seg_test" are, beside "seg_train"; a "test_tube" is not. */
static bool is_named_as_held_out(const picture_folder *folder, const picture_folder *training) {
    return folder->name.role > ROLE_TRAINING &&
           (folder->name.plain ||
            strcasecmp(folder->name.rest.text, training->name.rest.text) == 0);
}

/* What the other folders say about one that is named as the training part. */
typedef struct neighbours {
    const picture_folder *unexplained; /* might be a class */
    bool any_held_out;
    bool any_alike;    /* has some of its classes */
    bool surely_parts; /* a held-out folder has some */
} neighbours;

static neighbours judge_neighbours(const top_folders *top, const picture_folder *training) {
    neighbours found = {0};
    for (int i = 0; i < top->all.count; i++) {
        const picture_folder *folder = &top->all.items[i];
        if (folder == training) {
            continue;
        }
        bool alike = share_classes(training, folder);
        bool held_out = folder == top->named || is_named_as_held_out(folder, training) ||
                        (alike && folder->name.role > ROLE_TRAINING);
        found.any_alike |= alike;
        found.any_held_out |= held_out;
        found.surely_parts |= alike && held_out;
        if (!held_out && !found.unexplained) {
            found.unexplained = folder;
        }
    }
    return found;
}

static yk_status take_classes(const top_folders *top, data_layout *layout) {
    text_add(&layout->training, "%s", top->request->path);
    return YK_OK;
}

/* Either may be NULL. */
static yk_status take_parts(const top_folders *top, const picture_folder *training,
                            const picture_folder *held_out, data_layout *layout) {
    layout->names_training = training != NULL;
    text_add(&layout->training, "%s", training ? text_string(&training->path) : "");
    text_add(&layout->held_out, "%s", held_out ? text_string(&held_out->path) : "");
    TRY(layout_leave_out_rest(top->request, top->listing, layout));
    for (int i = 0; i < layout->left_out.count && !layout->doubtful.length; i++) {
        const char *path = layout->left_out.items[i];
        const char *name = path_name(path);
        if (part_name_read(name, strlen(name)).role > ROLE_TRAINING ||
            folder_holds_pictures(path)) {
            text_add(&layout->doubtful, "%s", path);
        }
    }
    return YK_OK;
}

static yk_status decide_with_training(const top_folders *top, const picture_folder *training,
                                      data_layout *layout) {
    neighbours found = judge_neighbours(top, training);
    if (found.surely_parts || !found.unexplained) {
        return take_parts(top, training, choose_held_out(top, training), layout);
    }
    return training->has_pictures && !found.any_held_out && !found.any_alike
               ? take_classes(top, layout)
               : refuse_doubt(top, training, found.unexplained);
}

/* Two folders that have the same sub-folders, and no pictures of their own, are probably parts
 * under names that Yoke does not know. */
static const picture_folder *find_twin(const top_folders *top, const picture_folder *first) {
    const picture_folder *twin = NULL;
    for (int i = 0; i < top->all.count; i++) {
        const picture_folder *folder = &top->all.items[i];
        if (!twin && folder != first && !folder->has_pictures && !first->has_pictures &&
            picture_folder_shared(first, &folder->classes) >= 2) {
            twin = folder;
        }
    }
    return twin;
}

/* An archive's own folder, around the parts or the classes. */
static bool is_wrapper(const top_folders *top) {
    const picture_folder *only = top->all.count == 1 ? top->all.items : NULL;
    return only && !recipe_has_class(top->request->options->like, path_name(only->entry)) &&
           (folder_holds_parts(only->entry) || (!only->has_pictures && only->classes.count >= 2));
}

/* A class that has parts of its own would bring its held-out pictures into the training. */
static yk_status take_classes_without_parts(const top_folders *top, data_layout *layout) {
    for (int i = 0; i < top->all.count; i++) {
        const picture_folder *folder = &top->all.items[i];
        if (has_classes(folder) && folder_holds_parts(folder->entry)) {
            return FAIL(top->request->failure, YK_ERROR_INPUT,
                        "cannot tell whether \"%s\" in %s is a class or the data, since it has a "
                        "folder for training. If each folder beside it is a class too, and all "
                        "their pictures are to be used, give --no-parts. Otherwise give --data %s",
                        path_name(folder->entry), top->request->path, folder->entry);
        }
    }
    return take_classes(top, layout);
}

static yk_status decide_without_training(const top_folders *top, data_layout *layout) {
    const picture_folder *held_out = top->named ? top->named : choose_held_out(top, NULL);
    int named_parts = 0;
    for (int i = 0; i < top->all.count; i++) {
        const picture_folder *folder = &top->all.items[i];
        named_parts += folder->name.role > ROLE_TRAINING;
    }
    if (held_out && named_parts == top->all.count) {
        return take_parts(top, NULL, held_out, layout);
    }
    if (held_out && picture_folder_shared(held_out, &top->listing->folders) > 0) {
        text_add(&layout->held_out, "%s", held_out->entry);
        return take_classes(top, layout);
    }
    enum { MOST_PARTS = 8 }; /* comparing each pair of many classes would be slow */
    for (int i = 0; i < top->all.count; i++) {
        const picture_folder *folder = &top->all.items[i];
        bool compares = top->all.count <= MOST_PARTS && folder != top->named;
        const picture_folder *twin = compares ? find_twin(top, folder) : NULL;
        if (twin && twin == top->named && top->all.count == 2) {
            return take_parts(top, folder, NULL, layout);
        }
        if (twin) {
            return folder->name.role > ROLE_TRAINING ? refuse_doubt(top, twin, folder)
                                                     : refuse_doubt(top, folder, twin);
        }
    }
    if (is_wrapper(top)) {
        return layout_look_inside(top->request, top->listing, top->all.items[0].entry, layout);
    }
    return take_classes_without_parts(top, layout);
}

/* Without sub-folders, "train" is a part only beside a held-out folder. It then has no labels. */
static const picture_folder *find_flat_training(const top_folders *top) {
    for (int i = 0; i < top->all.count; i++) {
        const picture_folder *folder = &top->all.items[i];
        if (folder->name.role == ROLE_TRAINING && folder != top->named &&
            judge_neighbours(top, folder).any_held_out) {
            return folder;
        }
    }
    return NULL;
}

static yk_status decide(const top_folders *top, data_layout *layout) {
    const picture_folder *training = NULL;
    TRY(choose_training(top, &training));
    training = training ? training : find_flat_training(top);
    return training ? decide_with_training(top, training, layout)
                    : decide_without_training(top, layout);
}

yk_status layout_find_pictures(const layout_request *request, const folder_listing *folder,
                               data_layout *layout) {
    top_folders top = {request, folder};
    if (request->options->no_parts) {
        return take_classes(&top, layout);
    }
    yk_status status = look_at_all(&top);
    if (status == YK_OK) {
        status = decide(&top, layout);
    }
    for (int i = 0; i < top.all.count; i++) {
        picture_folder_free(&top.all.items[i]);
    }
    free(top.all.items);
    return status;
}
