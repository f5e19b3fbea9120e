/* The one place that decides what a data path holds: which file or folder is the training part,
 * which is held out, and what is left out. */
#ifndef YOKE_DATA_LAYOUT_H
#define YOKE_DATA_LAYOUT_H

#include "data/part_names.h"
#include "os/folder.h"

#include <yoke/data.h>

/* A part is a folder of classes, a file of samples or tokens, or one of two IDX files. Each of
 * these is a path, or empty. */
typedef struct data_layout {
    text training; /* or all of the data, where nothing is named as a part */
    text held_out;
    text doubtful;       /* is left out, but might be meant as the held-out data */
    bool names_training; /* the name of `training` says that it is for training */
    name_list left_out;
    name_list training_shards; /* the files that follow `training` as its further shards */
    name_list held_out_shards;
} data_layout;

typedef struct layout_request {
    const char *path;
    const yk_dataset_options *options;
    yk_failure *failure;
} layout_request;

/* Fails with YK_ERROR_INPUT where the path could be meant in several ways. Free the layout after a
 * failure too. */
yk_status data_layout_find(const layout_request *request, data_layout *layout);
void data_layout_free(data_layout *layout);

/* The further shards of a part. `path` must be the layout's own string; any other gives NULL. */
const name_list *data_layout_shards(const data_layout *layout, const char *path);

/* The rest is for the layout's own files, each of which knows one kind of folder. */

/* Whether files are named as parts. Beside pictures only IDX files and train.bin count, since
 * weights and features are often saved there. */
bool layout_has_files(const folder_listing *folder, bool beside_pictures);
yk_status layout_find_files(const layout_request *request, const folder_listing *folder,
                            data_layout *layout);

/* Whether any sub-folder holds a picture. */
bool layout_has_pictures(const folder_listing *folder);
yk_status layout_find_pictures(const layout_request *request, const folder_listing *folder,
                               data_layout *layout);

yk_status layout_find_as_release_1(const layout_request *request, const folder_listing *folder,
                                   data_layout *layout);

/* Finds the layout of `entry`, which is all that the folder has of data. */
yk_status layout_look_inside(const layout_request *request, const folder_listing *folder,
                             const char *entry, data_layout *layout);

/* Adds each entry that is no part, and holds none, to `left_out`. */
yk_status layout_leave_out_rest(const layout_request *request, const folder_listing *folder,
                                data_layout *layout);

#endif
