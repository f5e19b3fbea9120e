#include "harness.h"

#include "base/numbers.h"

#include <fcntl.h>
#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void fuzz_fail(const char *file, int line, const char *property) {
    fprintf(stderr, "%s:%d: this property does not hold: %s\n", file, line, property);
    abort();
}

void require_refusal(yk_status status, const yk_failure *failure, yk_status expected,
                     const char *subject) {
    if (status != expected || failure->status != status || !strstr(failure->message, subject)) {
        fprintf(stderr, "status %d: %s\n", (int)status, status == YK_OK ? "" : failure->message);
        fuzz_fail(__FILE__, __LINE__, "the refusal has the right status, and names its subject");
    }
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void) {
    nftw(fuzz_path("").text, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

phrase fuzz_path(const char *name) {
    /* libFuzzer passes no state to a target. */
    static char folder[] = "/dev/shm/yoke-fuzz-XXXXXX";
    static bool exists;
    if (!exists) {
        exists = true;
        REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
    }
    return phrase_format("%s%s%s", folder, *name ? "/" : "", name);
}

phrase fuzz_write(const char *name, const void *data, size_t size) {
    phrase path = fuzz_path(name);
    int file = open(path.text, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    REQUIRE(file >= 0 && write(file, data, size) == (ssize_t)size && close(file) == 0);
    return path;
}

uint8_t *fuzz_copy(const uint8_t *data, size_t size, size_t room) {
    uint8_t *copy = malloc(MAX(room, 1));
    REQUIRE(copy);
    memcpy(copy, data, MIN(size, room));
    for (size_t i = size; i < room; i++) {
        copy[i] = (uint8_t)(i * 37);
    }
    return copy;
}

char *fuzz_string(const uint8_t *data, size_t size) {
    char *string = strndup((const char *)data, size);
    REQUIRE(string);
    return string;
}

int fuzz_next_descriptor(void) {
    int descriptor = dup(STDERR_FILENO);
    close(descriptor);
    return descriptor;
}

static long double half_value(uint64_t bits) {
    int exponent = (int)(bits >> 10 & 31);
    long double fraction = (long double)(bits & 1023) / 1024;
    long double special = fraction == 0 ? INFINITY : NAN;
    long double finite = exponent ? ldexpl(1 + fraction, exponent - 15) : ldexpl(fraction, -14);
    return (bits >> 15 ? -1 : 1) * (exponent == 31 ? special : finite);
}

/* From the type's name alone. A long double holds every 64-bit integer. */
static long double element_value(const file_array *array, const uint8_t *raw, size_t index) {
    size_t size = element_size(array->type);
    union {
        uint64_t bits;
        double f64;
        float f32;
    } word = {0};
    for (size_t i = 0; i < size; i++) {
        word.bits = word.bits << 8 | raw[index * size + (array->big_endian ? i : size - 1 - i)];
    }
    const char *name = element_name(array->type);
    if (name[0] == 'F') {
        return size == 8 ? word.f64 : size == 4 ? word.f32 : half_value(word.bits);
    }
    if (name[1] == 'F') {
        word.bits <<= 16;
        return word.f32;
    }
    bool negative = name[0] == 'I' && word.bits >> (8 * size - 1);
    return (long double)word.bits - (negative ? ldexpl(1, 8 * (int)size) : 0);
}

static void require_run(const file_array *array, const uint8_t *raw, size_t first, size_t count) {
    float *floats = malloc(count * sizeof *floats);
    int32_t *integers = malloc(count * sizeof *integers);
    yk_failure failure;
    REQUIRE(floats && integers && array_read(array, first, count, YK_F32, floats, NULL) == YK_OK);
    bool whole = !element_is_float(array->type);
    yk_status status = whole ? array_read(array, first, count, YK_I32, integers, &failure) : YK_OK;
    bool all_fit = true;
    for (size_t i = 0; i < count; i++) {
        long double value = element_value(array, raw, first + i);
        REQUIRE(isnan(value) ? isnan(floats[i]) : floats[i] == (float)value);
        all_fit &= !whole || (value >= INT32_MIN && value <= INT32_MAX);
        REQUIRE(!whole || status != YK_OK || integers[i] == value);
    }
    REQUIRE(all_fit == (status == YK_OK));
    if (!all_fit) {
        require_refusal(status, &failure, YK_ERROR_INPUT, array->input.path);
    }
    free(floats);
    free(integers);
}

void require_elements(const file_array *array, const uint8_t *raw, size_t count) {
    if (count > 0) {
        require_run(array, raw, 0, count);
        require_run(array, raw, count / 2, MIN(count - count / 2, 3));
    }
}
