/* Writing a file whole or not at all. */
#ifndef YOKE_OS_OUTPUT_FILE_H
#define YOKE_OS_OUTPUT_FILE_H

#include "base/failure.h"

/* Collects bytes in a temporary file beside the target. The next writer removes one that a killed
 * process has left. */
typedef struct output_file output_file;

/* Fails with YK_ERROR_OUTPUT, as the others do, and names the path and the cause. */
/* A NULL path gives a NULL file, which discards what is written. */
yk_status output_file_open(const char *path, output_file **file, yk_failure *failure);
yk_status output_file_write(output_file *file, const void *data, size_t bytes, yk_failure *failure);

/* Ends the file and frees it. If `status` is YK_OK, syncs it and gives it the target's name;
 * otherwise removes it. Returns the first failure. */
yk_status output_file_close(output_file *file, yk_status status, yk_failure *failure);

/* Removes a temporary file, unless its writer is still at work. */
void output_file_remove_abandoned(const char *path);

/* Makes a folder whose parent exists, unless it is there already. */
yk_status output_make_folder(const char *path, yk_failure *failure);

/* Makes the folders above a file, for their owner alone, as far as it can. It changes the path only
 * while it runs. */
void output_make_folders_above(char *path);

#endif
