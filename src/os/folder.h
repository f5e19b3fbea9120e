/* Listing the user's folders. */
#ifndef YOKE_OS_FOLDER_H
#define YOKE_OS_FOLDER_H

#include "base/names.h"

/* Paths, sorted. A link counts as what it leads to. */
typedef struct folder_listing {
    name_list files;
    name_list folders;
} folder_listing;

/* Leaves out what is hidden: names that start with a dot, and the folders that macOS's archives and
 * Synology's servers add. Fails with YK_ERROR_INPUT. Free the listing after a failure too. */
yk_status folder_list(const char *path, folder_listing *listing, yk_failure *failure);
void folder_listing_free(folder_listing *listing);

/* What follows the last slash. */
const char *path_name(const char *path);

/* A copy without the slashes that may end a folder's name, or NULL for lack of memory. */
char *path_copy_trimmed(const char *path);

#endif
