/* Files of token ids: NumPy's .npy, llm.c's files, and bare files of little-endian integers. */
#ifndef YOKE_FORMATS_TOKENS_H
#define YOKE_FORMATS_TOKENS_H

#include "formats/array.h"

#include <yoke/data.h>

/* Whether a file that starts with these 8 bytes states that it holds tokens, and their type. */
bool tokens_have_header(const uint8_t *start);

/* Gives an array of rank 1. `type` is that of a bare file. Without it the file must look like
 * 16-bit ids. Fails with YK_ERROR_INPUT; close the array after a failure too. */
yk_status tokens_open(const char *path, yk_token_type type, file_array *tokens,
                      yk_failure *failure);

/* As release 1.0 read any file: as 16-bit ids, after llm.c's first kind of header. */
yk_status tokens_open_as_release_1(const char *path, file_array *tokens, yk_failure *failure);

#endif
