/* An input is a file in the cache; and, with a right checksum, a timed choice in the profile:
 * shares, a placement, or the settings of `yoke tune`. */
#include "base/numbers.h"
#include "devices/profile.h"
#include "harness.h"
#include "idle_back_end.h"
#include "json_mutation.h"
#include "kernels/knobs.h"
#include "os/disk_cache.h"
#include "os/folder.h"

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
    yk_context *yk = idle_open(2, (yk_options){.shares = times_shares ? "auto" : NULL,
                                               .on_notice = note_recall,
                                               .user = &recalled});
    yk_placement kind = times_shares ? YK_PLACE_DATA : YK_PLACE_AUTO;
    REQUIRE_OK(yk_set_placement(yk, YK_OPTIONS(yk_placement_options, .kind = kind)), yk_error(yk));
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
static disk_cache_key find_key(const char *folder) {
    folder_listing listing;
    REQUIRE(folder_list(folder, &listing, NULL) == YK_OK && listing.files.count == 1);
    const char *name = path_name(listing.files.items[0]);
    disk_cache_key found = {{word_of(name), word_of(name + KEY_DIGITS)}, true};
    folder_listing_free(&listing);
    return found;
}

/* Whatever the entry says, the step runs; and a choice that was measured instead is kept. */
static void try_choice(const uint8_t *data, size_t size, bool times_shares) {
    phrase folder = fuzz_path(times_shares ? "shares" : "placement");
    REQUIRE(setenv("YOKE_PROFILE_DIR", folder.text, 1) == 0);
    REQUIRE(input_exists(folder.text) || !train(times_shares));
    REQUIRE(disk_cache_store(find_key(folder.text), data, size));
    REQUIRE(train(times_shares) || train(times_shares));
}

static void require_as_named(const profile *found, const uint8_t *data, size_t size) {
    json_t *drivers = json_loadb((const char *)data, size, 0, NULL);
    const json_t *names = json_object_get(drivers, "ours");
    bool in_use = found->state == PROFILE_IN_USE;
    REQUIRE(in_use ? json_is_object(names)
                   : found->state == (json_is_object(drivers) ? PROFILE_STALE : PROFILE_DAMAGED));
    for (kernel_knob knob = 0; knob < KNOB_COUNT; knob++) {
        const char *name = json_string_value(json_object_get(names, knob_name(knob)));
        REQUIRE(in_use && name ? strcmp(name, knob_setting(knob, found->settings[knob])) == 0
                               : found->settings[knob] == 0);
    }
    json_decref(drivers);
}

/* Settings are taken whole or not at all, and outlast the tuning of another driver. */
static void try_settings(const uint8_t *data, size_t size) {
    const hal_info ours = {.name = "a card", .driver = "ours"};
    const hal_info theirs = {.name = "a card", .driver = "theirs"};
    const uint8_t defaults[KNOB_COUNT] = {0};
    phrase folder = fuzz_path("settings");
    REQUIRE(setenv("YOKE_PROFILE_DIR", folder.text, 1) == 0);
    REQUIRE(input_exists(folder.text) || profile_write(&ours, defaults, NULL) == YK_OK);
    REQUIRE(disk_cache_store(find_key(folder.text), data, size));
    profile found;
    profile_read(&ours, &found);
    require_as_named(&found, data, size);
    text words = {0};
    profile_describe(&found, &words);
    REQUIRE(strstr(text_string(&words), folder.text));
    text_free(&words);

    REQUIRE(profile_write(&theirs, defaults, NULL) == YK_OK);
    profile again;
    profile_read(&ours, &again);
    REQUIRE(memcmp(again.settings, found.settings, sizeof found.settings) == 0);
    profile_read(&theirs, &again);
    REQUIRE(again.state == PROFILE_IN_USE);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    return mutate_json_at(0, data, size, room, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    REQUIRE(setenv("YOKE_CACHE_DIR", fuzz_path("").text, 1) == 0);
    int descriptor = fuzz_next_descriptor();
    fuzz_write(FILE_OF_KEY, data, size);
    REQUIRE(!loads(key));
    if (size > 0) {
        try_entry(data, size);
        try_settings(data, size);
    }
    /* These are slow, so the first byte asks for them. */
    if (size > 1 && (data[0] == 's' || data[0] == 'p')) {
        try_choice(data + 1, size - 1, data[0] == 's');
    }
    REQUIRE(fuzz_next_descriptor() == descriptor);
    return 0;
}
