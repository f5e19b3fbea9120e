/* Reading the user's files. */
#ifndef YOKE_OS_INPUT_H
#define YOKE_OS_INPUT_H

#include "base/failure.h"

typedef struct input_file {
    char *path; /* NULL in a file that is not open */
    uint64_t bytes;
    int descriptor;
} input_file;

/* Takes only regular files, since a pipe could block for ever. Fails with YK_ERROR_INPUT, as
 * input_file_read does, and names the path and the cause. */
yk_status input_file_open(const char *path, input_file *file, yk_failure *failure);

/* Reads exactly `bytes`. */
yk_status input_file_read(const input_file *file, uint64_t offset, void *data, size_t bytes,
                          yk_failure *failure);

/* Allowed on {0}, and after a failure to open. */
void input_file_close(input_file *file);

/* These follow links. */
bool input_exists(const char *path);
bool input_is_folder(const char *path);
bool input_is_same(const char *path, const char *other_path);

#endif
