/* An input is the JSON beside published weights. It is tried as each kind of such a file. */
#include "formats/preprocessing.h"
#include "formats/recipe.h"
#include "harness.h"
#include "json_mutation.h"

#include <unistd.h>
#include <yoke/models.h>

static void try_preprocessing(const char *name, const uint8_t *data, size_t size) {
    phrase path = fuzz_write(name, data, size);
    yk_transform t;
    yk_failure failure;
    yk_status status = preprocessing_read(fuzz_path("").text, &t, &failure);
    if (status == YK_OK) {
        REQUIRE(!*recipe_transform_fault(&t).text && (t.height > 0) == (t.width > 0));
        REQUIRE((t.deviation[0] > 0) == (t.deviation[1] > 0 && t.deviation[2] > 0));
    } else {
        require_refusal(status, &failure, YK_ERROR_INPUT, name);
    }
    name_list names = {0};
    REQUIRE(preprocessing_read_classes(fuzz_path("").text, 2, &names, &failure) == YK_OK);
    REQUIRE(names.count == 0 || names.count == 2);
    names_free(&names);
    REQUIRE(unlink(path.text) == 0);
}

static void try_gpt2(const uint8_t *data, size_t size) {
    phrase path = fuzz_write("gpt2.json", data, size);
    yk_gpt2_options options = {.size = sizeof options};
    yk_failure failure;
    yk_status status = yk_gpt2_read_config(path.text, &options, &failure);
    if (status == YK_OK) {
        REQUIRE(options.heads >= 0 && options.width >= 0 && options.epsilon >= 0);
    } else {
        require_refusal(status, &failure, YK_ERROR_INPUT, path.text);
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    return mutate_json_at(0, data, size, room, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int descriptor = fuzz_next_descriptor();
    try_preprocessing("config.json", data, size);
    try_preprocessing("preprocessor_config.json", data, size);
    try_gpt2(data, size);
    REQUIRE(fuzz_next_descriptor() == descriptor);
    return 0;
}
