/* Weight files of single numbers, and assertions on loading them. */
#ifndef YOKE_TESTS_WEIGHT_FILES_H
#define YOKE_TESTS_WEIGHT_FILES_H

#include "support/scratch.h"

#include <yoke/yoke.h>

/* An F32 [1] under each name, whose value is the number at the name's end, or else 0. */
#define WRITE_NAMED(folder, file, ...) \
    write_named(folder, file, (const char *[]){__VA_ARGS__, NULL})
scratch_name write_named(const char *folder, const char *file, const char *const *names);

/* Takes a step that asks for the parameter [1] of this name. */
yk_status use_parameter(yk_context *yk, const char *name);

void assert_number(yk_context *yk, const char *name, float expected);
void assert_load_refused(yk_context *yk, const char *path, const yk_weights_options *options,
                         const char *expected);

/* The file's keys in their order, with spaces between. */
void assert_keys(const char *path, const char *expected);

#endif
