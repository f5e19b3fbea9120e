/* What the fuzz targets share. */
#ifndef YOKE_TESTS_FUZZ_HARNESS_H
#define YOKE_TESTS_FUZZ_HARNESS_H

#include "base/text.h"
#include "formats/array.h"

/* libFuzzer's interface. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

/* Ends the run, and has libFuzzer keep the input. */
#define REQUIRE(truth) ((truth) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #truth))
#define REQUIRE_OK(status, message) \
    ((status) == YK_OK ? (void)0 : fuzz_fail(__FILE__, __LINE__, message))
_Noreturn void fuzz_fail(const char *file, int line, const char *property);

/* A refusal has this status, and a message that names `subject`. */
void require_refusal(yk_status status, const yk_failure *failure, yk_status expected,
                     const char *subject);

/* In a folder that lies in memory, and goes with the process. "" is the folder itself. */
phrase fuzz_path(const char *name);
phrase fuzz_write(const char *name, const void *data, size_t size);

/* The caller frees the results of these two. A copy is cut to `room` bytes or filled up with a
 * pattern, and a string ends at the first zero. */
uint8_t *fuzz_copy(const uint8_t *data, size_t size, size_t room);
char *fuzz_string(const uint8_t *data, size_t size);

/* The descriptor that the next file would get, which a leaked one changes. */
int fuzz_next_descriptor(void);

/* Reading the array, whole and from its middle, gives the `count` numbers whose bytes are `raw`. */
void require_elements(const file_array *array, const uint8_t *raw, size_t count);

#endif
