/* An input is a file in the cache; and, with a right checksum, a timed choice in the profile. */
#include "base/disk_cache.h"
#include "base/folder.h"
#include "base/numbers.h"
#include "harness.h"
#include "idle_back_end.h"
#include "runtime/context.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>
#include <yoke/yoke.h>

#define KEY_DIGITS 16

static const disk_cache_key key = {{1, 2}};
static const disk_cache_key other_key = {{3, 2}};
#define FILE_OF_KEY "00000000000000010000000000000002"
#define FILE_OF_OTHER_KEY "00000000000000030000000000000002"

static bool loads(disk_cache_key wanted) {
    size_t bytes;
    void *entry = disk_cache_load(wanted, &bytes);
    bool found = entry != NULL;
    free(entry);
    return found;
}

/* What was stored comes back. Changed, cut, lengthened or renamed, it does not. */
static void try_entry(const uint8_t *data, size_t size) {
    REQUIRE(disk_cache_store(key, data, size));
    size_t bytes;
    void *entry = disk_cache_load(key, &bytes);
    REQUIRE(entry && bytes == size && memcmp(entry, data, size) == 0);
    free(entry);

    input_file written;
    REQUIRE(input_file_open(fuzz_path(FILE_OF_KEY).text, &written, NULL) == YK_OK);
    size_t length = written.bytes;
    uint8_t *file = fuzz_copy(data, 0, length + 1);
    REQUIRE(input_file_read(&written, 0, file, length, NULL) == YK_OK);
    input_file_close(&written);
    fuzz_write(FILE_OF_OTHER_KEY, file, length);
    REQUIRE(!loads(other_key));
    uint64_t chance = XXH3_64bits(data, size);
    fuzz_write(FILE_OF_KEY, file, chance % 2 ? length + 1 : chance / 2 % length);
    REQUIRE(!loads(key));
    file[chance / 8 % length] ^= (uint8_t)(1U << chance % 8);
    fuzz_write(FILE_OF_KEY, file, length);
    REQUIRE(!loads(key));
    free(file);
}

static void note_recall(void *recalled, const char *message) {
    *(bool *)recalled |= strstr(message, "as measured before") != NULL;
}

/* Trains a step that makes one timed choice, and gives whether the profile had it. */
static bool train(bool times_shares) {
    enum { BATCH = 4 };
    bool recalled = false;
    yk_context *yk = idle_open(2, times_shares ? "auto" : NULL);
    yk->on_notice = note_recall;
    yk->user = &recalled;
    yk_placement kind = times_shares ? YK_PLACE_DATA : YK_PLACE_AUTO;
    REQUIRE_OK(yk_placement_set(yk, YK_OPTIONS(yk_placement_options, .kind = kind)), yk_error(yk));
    yk_optimizer *sgd;
    REQUIRE_OK(yk_optimizer_create(
                   yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = 1), &sgd),
               yk_error(yk));
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, (float[BATCH]){0}, YK_F32, YK_SHAPE(BATCH));
    yk_minimize(sgd, yk_sum(yk_multiply(x, yk_parameter(yk, "w", YK_SHAPE(1), NULL)), YK_ALL_AXES));
    REQUIRE_OK(yk_step_end(yk), yk_error(yk));
    REQUIRE(yk_device_usage_at(yk, 0)->samples + yk_device_usage_at(yk, 1)->samples == BATCH);
    yk_close(yk);
    return recalled;
}

static uint64_t word_of(const char *digits) {
    return strtoull(phrase_format("%.*s", KEY_DIGITS, digits).text, NULL, 16);
}

/* The one entry in the profile. */
static disk_cache_key find_key(const char *profile) {
    folder_listing listing;
    REQUIRE(folder_list(profile, &listing, NULL) == YK_OK && listing.files.count == 1);
    const char *name = path_name(listing.files.items[0]);
    disk_cache_key found = {{word_of(name), word_of(name + KEY_DIGITS)}, true};
    folder_listing_free(&listing);
    return found;
}

/* Whatever the entry says, the step runs; and a choice that was measured instead is kept. */
static void try_choice(const uint8_t *data, size_t size, bool times_shares) {
    phrase profile = fuzz_path(times_shares ? "shares" : "placement");
    REQUIRE(setenv("YOKE_PROFILE_DIR", profile.text, 1) == 0);
    REQUIRE(input_exists(profile.text) || !train(times_shares));
    REQUIRE(disk_cache_store(find_key(profile.text), data, size));
    REQUIRE(train(times_shares) || train(times_shares));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    REQUIRE(setenv("YOKE_CACHE_DIR", fuzz_path("").text, 1) == 0);
    int descriptor = fuzz_next_descriptor();
    fuzz_write(FILE_OF_KEY, data, size);
    REQUIRE(!loads(key));
    if (size > 0) {
        try_entry(data, size);
    }
    /* The first byte picks the reader. */
    if (size > 1 && (data[0] == 's' || data[0] == 'p')) {
        try_choice(data + 1, size - 1, data[0] == 's');
    }
    REQUIRE(fuzz_next_descriptor() == descriptor);
    return 0;
}
