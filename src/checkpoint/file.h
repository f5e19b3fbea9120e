/* The frame of a checkpoint file: a header, then the index with the caller's extra bytes, then the
 * tensors. Each of the three ends in its checksum. */
#ifndef YOKE_CHECKPOINT_FILE_H
#define YOKE_CHECKPOINT_FILE_H

#include "os/input.h"
#include "os/output_file.h"

#include <xxhash.h>

/* A file has the earliest version that can hold its content, so that more releases can open it. */
typedef enum checkpoint_version {
    CHECKPOINT_FIRST = 1,
    CHECKPOINT_WITH_AMSGRAD = 2,
    CHECKPOINT_WITH_STORAGE = 3,
    CHECKPOINT_LATEST = CHECKPOINT_WITH_STORAGE,
} checkpoint_version;

/* The first bytes of every version. */
#define CHECKPOINT_MAGIC "YOKECKPT"

typedef struct checkpoint_sizes {
    uint64_t index;
    uint64_t extra;
    uint64_t tensors;
} checkpoint_sizes;

typedef struct checkpoint_writer {
    output_file *file;
    XXH64_state_t *hash; /* of the part so far */
} checkpoint_writer;

/* Writes all that precedes the tensors. Close the writer after a failure too. */
yk_status checkpoint_writer_open(checkpoint_writer *w, const char *path, checkpoint_version version,
                                 checkpoint_sizes sizes, const void *index, const void *extra,
                                 yk_failure *failure);
yk_status checkpoint_write(checkpoint_writer *w, const void *data, size_t bytes,
                           yk_failure *failure);

/* As output_file_close. Allowed on {0} if `status` is a failure. */
yk_status checkpoint_writer_close(checkpoint_writer *w, yk_status status, yk_failure *failure);

typedef struct checkpoint_reader {
    input_file file;
    checkpoint_sizes sizes;
    char *index; /* these two are followed by a zero */
    char *extra;
    uint64_t offset;
    XXH64_state_t *hash;
} checkpoint_reader;

/* Whether a file starts as checkpoints do. */
bool checkpoint_is_at(const char *path);

/* Reads and checks all that precedes the tensors. Close the reader after a failure too. */
yk_status checkpoint_reader_open(checkpoint_reader *r, const char *path, yk_failure *failure);

/* Reads all tensors' bytes to check them, and goes back to the first. */
yk_status checkpoint_verify_tensors(checkpoint_reader *r, yk_failure *failure);

yk_status checkpoint_read(checkpoint_reader *r, void *data, size_t bytes, yk_failure *failure);

/* After the last tensor: checks what checkpoint_read gave. */
yk_status checkpoint_end_tensors(checkpoint_reader *r, yk_failure *failure);

/* Allowed on {0}. */
void checkpoint_reader_close(checkpoint_reader *r);

#endif
