/* The tiny models of tests/data/llama, and the results that make_llama_references.py stored. */
#ifndef YOKE_TESTS_LLAMA_FILES_H
#define YOKE_TESTS_LLAMA_FILES_H

#include "support/scratch.h"

enum { LLAMA_BATCH = 3, LLAMA_LENGTH = 8, LLAMA_VOCABULARY = 19, LLAMA_STEPS = 5 };
enum { LLAMA_LOGITS = LLAMA_BATCH * LLAMA_LENGTH * LLAMA_VOCABULARY };

#define LLAMA_RATE 0.05

/* An absolute path. */
scratch_name llama_file(const char *name);

/* A whole tensor of a file, which must have at most `room` elements. Gives their number. */
size_t llama_read(const char *path, const char *key, yk_dtype type, void *values, size_t room);

/* Each value must be within `tolerance` times the largest in that entry of expected.safetensors. */
void assert_llama_result(const char *key, const float *values, size_t count, double tolerance);

/* Asserts that an adapter's folder has exactly the tensors that PEFT has after its five steps. */
void assert_trained_as_peft(const char *folder);

/* Copies a JSON object, with the fields of `changes` in place of its own. */
void write_changed_json(const char *from, const char *to, const char *changes);

#endif
