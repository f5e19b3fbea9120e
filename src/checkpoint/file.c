#include "checkpoint/file.h"

#include "base/numbers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <yoke/checkpoint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "words are written as they lie in memory");

#define MAX_INDEX_BYTES (64 * MIB)
#define CHECKSUM_BYTES sizeof(uint64_t)
#define VERIFY_BYTES (4 * MIB)

typedef struct header {
    char magic[8];
    uint64_t version;
    checkpoint_sizes sizes;
} header;

#define FRAME_BYTES (sizeof(header) + 3 * CHECKSUM_BYTES)

static yk_status create_hash(XXH64_state_t **hash, yk_failure *failure) {
    *hash = XXH64_createState();
    return *hash && XXH64_reset(*hash, 0) == XXH_OK ? YK_OK : FAIL_HOST_MEMORY(failure);
}

static uint64_t take_checksum(XXH64_state_t *hash) {
    uint64_t checksum = XXH64_digest(hash);
    XXH64_reset(hash, 0);
    return checksum;
}

static bool within_limits(checkpoint_sizes sizes) {
    return sizes.index <= MAX_INDEX_BYTES && sizes.extra <= YK_CHECKPOINT_MAX_EXTRA_BYTES &&
           sizes.tensors <= INT64_MAX;
}

yk_status checkpoint_write(checkpoint_writer *w, const void *data, size_t bytes,
                           yk_failure *failure) {
    XXH64_update(w->hash, data, bytes);
    return output_file_write(w->file, data, bytes, failure);
}

static yk_status write_checksum(checkpoint_writer *w, yk_failure *failure) {
    return output_file_write(w->file, &(uint64_t){take_checksum(w->hash)}, CHECKSUM_BYTES, failure);
}

yk_status checkpoint_writer_open(checkpoint_writer *w, const char *path, checkpoint_version version,
                                 checkpoint_sizes sizes, const void *index, const void *extra,
                                 yk_failure *failure) {
    if (!within_limits(sizes)) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "cannot write %s: a checkpoint holds at most 1 GiB of extra bytes, and 64 MiB "
                    "of names and shapes",
                    path);
    }
    header first = {.version = version, .sizes = sizes};
    memcpy(first.magic, CHECKPOINT_MAGIC, sizeof first.magic);
    TRY(create_hash(&w->hash, failure));
    TRY(output_file_open(path, &w->file, failure));
    TRY(checkpoint_write(w, &first, sizeof first, failure));
    TRY(write_checksum(w, failure));
    TRY(checkpoint_write(w, index, sizes.index, failure));
    TRY(checkpoint_write(w, extra, sizes.extra, failure));
    return write_checksum(w, failure);
}

yk_status checkpoint_writer_close(checkpoint_writer *w, yk_status status, yk_failure *failure) {
    if (w->file) {
        status = status == YK_OK ? write_checksum(w, failure) : status;
        status = output_file_close(w->file, status, failure);
    }
    XXH64_freeState(w->hash);
    return status;
}

yk_status checkpoint_read(checkpoint_reader *r, void *data, size_t bytes, yk_failure *failure) {
    TRY(input_file_read(&r->file, r->offset, data, bytes, failure));
    XXH64_update(r->hash, data, bytes);
    r->offset += bytes;
    return YK_OK;
}

static yk_status compare_checksum(checkpoint_reader *r, const char *part, yk_failure *failure) {
    uint64_t recorded;
    TRY(input_file_read(&r->file, r->offset, &recorded, CHECKSUM_BYTES, failure));
    r->offset += CHECKSUM_BYTES;
    if (recorded != take_checksum(r->hash)) {
        return FAIL(
            failure, YK_ERROR_INPUT,
            "the checkpoint %s is damaged: the checksum of its %s is wrong; use another copy",
            r->file.path, part);
    }
    return YK_OK;
}

static yk_status check_length(const checkpoint_reader *r, uint64_t least, uint64_t most,
                              yk_failure *failure) {
    uint64_t bytes = r->file.bytes;
    if (bytes >= least && bytes <= most) {
        return YK_OK;
    }
    return FAIL(failure, YK_ERROR_INPUT,
                "the checkpoint %s is %s: it has %" PRIu64 " bytes, and should have %s%" PRIu64
                "; use another copy",
                r->file.path, bytes < least ? "cut short" : "too long", bytes,
                least < most ? "at least " : "", least);
}

static yk_status read_header(checkpoint_reader *r, yk_failure *failure) {
    const char *path = r->file.path;
    header first = {0};
    size_t present = MIN(r->file.bytes, sizeof first);
    TRY(checkpoint_read(r, &first, present, failure));
    if (memcmp(first.magic, CHECKPOINT_MAGIC, MIN(present, sizeof first.magic)) != 0) {
        return FAIL(
            failure, YK_ERROR_INPUT,
            "%s is not a Yoke checkpoint; if it holds weights, load it with yk_weights_load "
            "(--init)",
            path);
    }
    TRY(check_length(r, FRAME_BYTES, UINT64_MAX, failure));
    TRY(compare_checksum(r, "header", failure));
    if (first.version < CHECKPOINT_FIRST || first.version > CHECKPOINT_LATEST) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "the checkpoint %s has the format version %" PRIu64
                    ", and this release knows only those up to %d; use a later release",
                    path, first.version, CHECKPOINT_LATEST);
    }
    if (!within_limits(first.sizes)) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "the checkpoint %s is malformed: its header gives sizes past the limits", path);
    }
    r->sizes = first.sizes;
    uint64_t expected = FRAME_BYTES + r->sizes.index + r->sizes.extra + r->sizes.tensors;
    return check_length(r, expected, expected, failure);
}

bool checkpoint_is_at(const char *path) {
    input_file file = {0};
    header first;
    bool found = input_file_open(path, &file, NULL) == YK_OK &&
                 input_file_read(&file, 0, first.magic, sizeof first.magic, NULL) == YK_OK &&
                 memcmp(first.magic, CHECKPOINT_MAGIC, sizeof first.magic) == 0;
    input_file_close(&file);
    return found;
}

static yk_status read_part(checkpoint_reader *r, uint64_t bytes, char **part, yk_failure *failure) {
    *part = calloc(bytes + 1, 1);
    return *part ? checkpoint_read(r, *part, bytes, failure) : FAIL_HOST_MEMORY(failure);
}

yk_status checkpoint_reader_open(checkpoint_reader *r, const char *path, yk_failure *failure) {
    TRY(create_hash(&r->hash, failure));
    TRY(input_file_open(path, &r->file, failure));
    TRY(read_header(r, failure));
    TRY(read_part(r, r->sizes.index, &r->index, failure));
    TRY(read_part(r, r->sizes.extra, &r->extra, failure));
    return compare_checksum(r, "index and extra bytes", failure);
}

yk_status checkpoint_end_tensors(checkpoint_reader *r, yk_failure *failure) {
    return compare_checksum(r, "tensors", failure);
}

yk_status checkpoint_verify_tensors(checkpoint_reader *r, yk_failure *failure) {
    uint64_t start = r->offset;
    void *piece = malloc(VERIFY_BYTES);
    yk_status status = piece ? YK_OK : FAIL_HOST_MEMORY(failure);
    for (uint64_t done = 0; status == YK_OK && done < r->sizes.tensors; done += VERIFY_BYTES) {
        status = checkpoint_read(r, piece, MIN(VERIFY_BYTES, r->sizes.tensors - done), failure);
    }
    free(piece);
    status = status == YK_OK ? checkpoint_end_tensors(r, failure) : status;
    r->offset = start;
    return status;
}

void checkpoint_reader_close(checkpoint_reader *r) {
    input_file_close(&r->file);
    free(r->index);
    free(r->extra);
    XXH64_freeState(r->hash);
}

yk_status yk_checkpoint_read_extra(const char *path, void **extra, size_t *extra_bytes,
                                   yk_failure *failure) {
    if (extra) {
        *extra = NULL;
    }
    if (!path || !extra || !extra_bytes) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s: the path or a place for the result is NULL",
                    __func__);
    }
    checkpoint_reader r = {0};
    yk_status status = checkpoint_reader_open(&r, path, failure);
    *extra_bytes = status == YK_OK ? r.sizes.extra : 0;
    if (status == YK_OK) {
        *extra = r.extra;
        r.extra = NULL;
    }
    checkpoint_reader_close(&r);
    return status;
}

void yk_checkpoint_free_extra(void *extra) {
    free(extra);
}
