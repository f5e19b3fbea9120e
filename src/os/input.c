#include "os/input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static yk_status fail_to_read(const char *path, const char *cause, yk_failure *failure) {
    return FAIL(failure, YK_ERROR_INPUT, "cannot read %s: %s", path, cause);
}

static yk_status describe(const char *path, input_file *file, yk_failure *failure) {
    struct stat facts;
    if (fstat(file->descriptor, &facts) != 0) {
        return fail_to_read(path, strerror(errno), failure);
    }
    if (!S_ISREG(facts.st_mode)) {
        return fail_to_read(
            path, S_ISDIR(facts.st_mode) ? "it is a folder" : "it is not a regular file", failure);
    }
    file->bytes = (uint64_t)facts.st_size;
    file->path = strdup(path);
    return file->path ? YK_OK : FAIL_HOST_MEMORY(failure);
}

yk_status input_file_open(const char *path, input_file *file, yk_failure *failure) {
    *file = (input_file){.descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    if (file->descriptor < 0) {
        return fail_to_read(path, strerror(errno), failure);
    }
    yk_status status = describe(path, file, failure);
    if (status != YK_OK) {
        close(file->descriptor);
    }
    return status;
}

yk_status input_file_read(const input_file *file, uint64_t offset, void *data, size_t bytes,
                          yk_failure *failure) {
    for (size_t done = 0; done < bytes;) {
        ssize_t got =
            pread(file->descriptor, (char *)data + done, bytes - done, (off_t)(offset + done));
        if (got > 0) {
            done += (size_t)got;
        } else if (got == 0) {
            return fail_to_read(file->path, "it was cut short while it was open", failure);
        } else if (errno != EINTR) {
            return fail_to_read(file->path, strerror(errno), failure);
        }
    }
    return YK_OK;
}

void input_file_close(input_file *file) {
    if (file->path) {
        close(file->descriptor);
        free(file->path);
        file->path = NULL;
    }
}

bool input_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool input_is_folder(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

bool input_is_same(const char *path, const char *other_path) {
    struct stat facts;
    struct stat other;
    return stat(path, &facts) == 0 && stat(other_path, &other) == 0 &&
           facts.st_dev == other.st_dev && facts.st_ino == other.st_ino;
}
