#include "os/folder.h"

#include "base/text.h"
#include "os/input.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

static bool is_hidden(const char *name) {
    return name[0] == '.' || strcmp(name, "__MACOSX") == 0 || strcmp(name, "@eaDir") == 0;
}

static yk_status add_entry(const char *folder, const struct dirent *entry, folder_listing *listing,
                           yk_failure *failure) {
    text path = {0};
    text_add(&path, "%s%s%s", folder, name_has_ending(folder, "/") ? "" : "/", entry->d_name);
    bool is_folder = entry->d_type != DT_REG && input_is_folder(text_string(&path));
    yk_status status = path.failed ? FAIL_HOST_MEMORY(failure)
                                   : names_add(is_folder ? &listing->folders : &listing->files,
                                               path.data, failure);
    text_free(&path);
    return status;
}

static yk_status fail_to_list(const char *path, yk_failure *failure) {
    return FAIL(failure, YK_ERROR_INPUT, "cannot read the folder %s: %s", path, strerror(errno));
}

static yk_status add_entries(const char *path, DIR *folder, folder_listing *listing,
                             yk_failure *failure) {
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) {
            return errno ? fail_to_list(path, failure) : YK_OK;
        }
        TRY(is_hidden(entry->d_name) ? YK_OK : add_entry(path, entry, listing, failure));
    }
}

yk_status folder_list(const char *path, folder_listing *listing, yk_failure *failure) {
    *listing = (folder_listing){0};
    DIR *folder = opendir(path);
    if (!folder) {
        return fail_to_list(path, failure);
    }
    yk_status status = add_entries(path, folder, listing, failure);
    closedir(folder);
    names_sort(&listing->files);
    names_sort(&listing->folders);
    return status;
}

void folder_listing_free(folder_listing *listing) {
    names_free(&listing->files);
    names_free(&listing->folders);
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_copy_trimmed(const char *path) {
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/') {
        length--;
    }
    return strndup(path, length);
}
