#include "support/data_parts.h"

#include "support/pictures.h"
#include "support/testing.h"

#include <sys/stat.h>

void put_pictures(const char *folder, const char *const *paths) {
    mkdir(folder, 0700);
    for (; *paths; paths++) {
        put_picture(folder, *paths, "red.png");
    }
}

static yk_status try_source(const char *path, yk_dataset_options options, data_source *source,
                            yk_failure *failure) {
    options.size = sizeof options;
    options.threads = 2;
    *source = (data_source){0};
    return source_open(&(source_request){path, options, failure}, source);
}

data_source open_source(const char *path, yk_dataset_options options) {
    data_source source;
    yk_failure failure;
    if (try_source(path, options, &source, &failure) != YK_OK) {
        fail_msg("%s", failure.message);
    }
    return source;
}

yk_failure assert_source_refused(const char *path, yk_dataset_options options, const char *words) {
    data_source source;
    yk_failure failure = {0};
    if (try_source(path, options, &source, &failure) != YK_ERROR_INPUT) {
        fail_msg("%s is not refused with \"%s\": %s", path, words, failure.message);
    }
    source_close(&source);
    assert_contains(failure.message, words);
    return failure;
}

void assert_part(const char *path, yk_dataset_options options, const char *expected) {
    data_source source = open_source(path, options);
    text words = {0};
    text_add(&words, "%s", text_string(&source.part_name));
    for (int i = 0; i < source.class_names.count; i++) {
        text_add(&words, "%s%s", i ? "," : " ", source.class_names.items[i]);
    }
    text_add(&words, ": ");
    for (int64_t sample = 0; sample < source.samples; sample++) {
        int32_t label = 0;
        assert_int_equal(source_read_labels(&source, sample, &label, NULL), YK_OK);
        text_add(&words, "%d", label);
    }
    assert_string_equal(text_string(&words), expected);
    text_free(&words);
    source_close(&source);
}

void keep_notice(void *notices, const char *message) {
    text_add(notices, "%s\n", message);
}
