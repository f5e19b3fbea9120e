/* A look into a folder of pictures, which is enough to tell a part from a class. */
#ifndef YOKE_DATA_PICTURE_FOLDER_H
#define YOKE_DATA_PICTURE_FOLDER_H

#include "data/part_names.h"
#include "os/folder.h"

#include <yoke/data.h>

enum { MAX_FOLDER_DEPTH = 16 }; /* within a class; this also ends a loop of links */

typedef struct picture_folder {
    const char *entry; /* the path that was looked at */
    text path;         /* where its content lies, below any folders that only wrap it */
    part_name name;
    bool has_pictures; /* outside any sub-folder */
    name_list classes; /* the names of the sub-folders that hold pictures */
} picture_folder;

/* At any depth. A folder that cannot be listed has none. */
bool folder_holds_pictures(const char *path);

/* Whether it has a folder of pictures that is named for training, alone or beside a held-out one.
 * It looks through folders that hold just one other. */
bool folder_holds_parts(const char *path);

/* A class of `like`, which may be NULL, is never taken for a wrapper. Free the folder after a
 * failure too. */
yk_status picture_folder_look(const char *entry, const yk_recipe *like, picture_folder *folder,
                              yk_failure *failure);
void picture_folder_free(picture_folder *folder);

/* How many of `names` are among the folder's classes. */
int picture_folder_shared(const picture_folder *folder, const name_list *names);

/* Whether the recipe, which may be NULL, has a class of this name. */
bool recipe_has_class(const yk_recipe *recipe, const char *name);

#endif
