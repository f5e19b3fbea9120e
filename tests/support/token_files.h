/* Files of tokens, written without the code under test. */
#ifndef YOKE_TESTS_TOKEN_FILES_H
#define YOKE_TESTS_TOKEN_FILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What stands before the ids, and how they are stored. */
typedef struct token_format {
    size_t bytes;           /* of each id */
    const char *dictionary; /* of a .npy header; or NULL */
    uint32_t magic;         /* of llm.c's header; or 0 */
    bool big_endian;
} token_format;

void write_tokens(const char *path, token_format format, const int32_t *ids, size_t count);

/* A safetensors file of I32 tensors on one axis. `labels` and `lengths` may be NULL. */
void write_sequences(const char *path, const int32_t *ids, const int32_t *labels, size_t count,
                     const int32_t *lengths, size_t samples);

#endif
