#include "os/output_file.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_TEMPORARY_FILES 1000

struct output_file {
    int descriptor;
    char *path; /* with links resolved, so that saving through one keeps it */
    text temporary;
};

static yk_status fail_to_write(const char *path, const char *cause, yk_failure *failure) {
    return FAIL(failure, YK_ERROR_OUTPUT, "cannot write %s: %s", path, cause);
}

static void release(output_file *file) {
    free(file->path);
    text_free(&file->temporary);
    free(file);
}

static bool is_named(int descriptor, const char *path) {
    struct stat opened;
    struct stat named;
    return fstat(descriptor, &opened) == 0 && lstat(path, &named) == 0 &&
           opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

/* A writer holds a lock on its temporary file, so one without a lock was left by a killed process.
 */
void output_file_remove_abandoned(const char *path) {
    int descriptor = open(path, O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (descriptor >= 0) {
        if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 && is_named(descriptor, path)) {
            unlink(path);
        }
        close(descriptor);
    }
}

/* False if another writer took it for abandoned first. Where there are no locks, none can. */
static bool claim(int descriptor, const char *path) {
    return (flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) &&
           is_named(descriptor, path);
}

static yk_status create_temporary(output_file *file, yk_failure *failure) {
    for (int attempt = 0; attempt < MAX_TEMPORARY_FILES; attempt++) {
        text_free(&file->temporary);
        text_add(&file->temporary, "%s.yoke-%d.part", file->path, attempt);
        if (file->temporary.failed) {
            return FAIL_HOST_MEMORY(failure);
        }
        const char *name = file->temporary.data;
        output_file_remove_abandoned(name);
        file->descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (file->descriptor < 0 && errno != EEXIST) {
            return fail_to_write(file->path, strerror(errno), failure);
        }
        if (file->descriptor >= 0) {
            if (claim(file->descriptor, name)) {
                return YK_OK;
            }
            close(file->descriptor);
        }
    }
    return fail_to_write(file->path, "too many of its temporary .part files exist; remove them",
                         failure);
}

yk_status output_file_open(const char *path, output_file **file, yk_failure *failure) {
    *file = NULL;
    if (!path || !*path) {
        return path ? fail_to_write("a file", "its name is empty", failure) : YK_OK;
    }
    struct stat existing;
    bool exists = stat(path, &existing) == 0;
    if (exists && !S_ISREG(existing.st_mode)) {
        return fail_to_write(
            path, S_ISDIR(existing.st_mode) ? "it is a folder" : "it is not a regular file",
            failure);
    }
    output_file *created = calloc(1, sizeof *created);
    if (!created) {
        return FAIL_HOST_MEMORY(failure);
    }
    created->path = exists ? realpath(path, NULL) : strdup(path);
    yk_status status = created->path ? create_temporary(created, failure)
                                     : fail_to_write(path, strerror(errno), failure);
    if (status != YK_OK) {
        release(created);
        return status;
    }
    if (exists) {
        fchmod(created->descriptor, existing.st_mode & 0777);
    }
    *file = created;
    return YK_OK;
}

yk_status output_file_write(output_file *file, const void *data, size_t bytes,
                            yk_failure *failure) {
    for (size_t done = 0; file && done < bytes;) {
        ssize_t written = write(file->descriptor, (const char *)data + done, bytes - done);
        if (written >= 0) {
            done += (size_t)written;
        } else if (errno != EINTR) {
            return fail_to_write(file->path, strerror(errno), failure);
        }
    }
    return YK_OK;
}

/* Makes a rename durable. Some file systems cannot sync a folder, which loses no data. */
static void sync_folder_of(char *path) {
    int folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

yk_status output_file_close(output_file *file, yk_status status, yk_failure *failure) {
    if (!file) {
        return status;
    }
    if (status == YK_OK && fsync(file->descriptor) != 0) {
        status = fail_to_write(file->path, strerror(errno), failure);
    }
    if (status == YK_OK && rename(file->temporary.data, file->path) != 0) {
        status = fail_to_write(file->path, strerror(errno), failure);
    }
    if (status == YK_OK) {
        sync_folder_of(file->path);
    } else {
        unlink(file->temporary.data);
    }
    close(file->descriptor); /* last, since it holds the lock; fsync has reported any fault */
    release(file);
    return status;
}

yk_status output_make_folder(const char *path, yk_failure *failure) {
    return mkdir(path, 0777) == 0 || errno == EEXIST
               ? YK_OK
               : fail_to_write(path, strerror(errno), failure);
}

void output_make_folders_above(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}
