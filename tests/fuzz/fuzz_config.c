/* An input is the JSON beside published weights. It is tried as each kind of such a file. */
#include "formats/lora_settings.h"
#include "formats/preprocessing.h"
#include "formats/recipe.h"
#include "harness.h"
#include "json_mutation.h"

#include <stdlib.h>
#include <string.h>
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

static void try_llama(const uint8_t *data, size_t size) {
    phrase path = fuzz_write("llama.json", data, size);
    yk_llama_options o = {.size = sizeof o};
    yk_failure failure;
    yk_status status = yk_llama_read_config(path.text, &o, &failure);
    if (status == YK_OK) {
        REQUIRE(o.vocabulary > 0 && o.heads % o.key_heads == 0 && o.head_width % 2 == 0);
        REQUIRE(o.epsilon > 0 && o.rotary_base > 1 && o.padding_token < o.vocabulary);
    } else {
        require_refusal(status, &failure, YK_ERROR_INPUT, path.text);
    }
}

static void try_adapter(const char *config, size_t config_size, const char *header, size_t size) {
    enum { DATA = 8 };
    uint8_t *file = calloc(sizeof(uint64_t) + size + DATA, 1);
    REQUIRE(file);
    memcpy(file, &(uint64_t){size}, sizeof(uint64_t));
    memcpy(file + sizeof(uint64_t), header, size);
    fuzz_write("adapter_model.safetensors", file, sizeof(uint64_t) + size + DATA);
    free(file);
    fuzz_write("adapter_config.json", (const uint8_t *)config, config_size);
    yk_lora_options o = {.size = sizeof o};
    yk_failure failure;
    yk_status status = yk_lora_read_config(fuzz_path("").text, &o, &failure);
    if (status == YK_OK) {
        REQUIRE(*o.targets && !lora_settings_read(&o, &(yk_lora_options){0}));
    } else {
        require_refusal(status, &failure, YK_ERROR_INPUT, "adapter_");
    }
}

static void try_as_each_file_of_an_adapter(const char *data, size_t size) {
    static const char config[] = "{\"peft_type\": \"LORA\", \"r\": 2}";
    static const char header[] = "{\"base_model.model.fc.lora_A.weight\": {\"dtype\": \"F32\", "
                                 "\"shape\": [2, 1], \"data_offsets\": [0, 8]}}";
    try_adapter(data, size, header, strlen(header));
    try_adapter(config, strlen(config), data, size);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    return mutate_json_at(0, data, size, room, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int descriptor = fuzz_next_descriptor();
    try_preprocessing("config.json", data, size);
    try_preprocessing("preprocessor_config.json", data, size);
    try_gpt2(data, size);
    try_llama(data, size);
    try_as_each_file_of_an_adapter((const char *)data, size);
    REQUIRE(fuzz_next_descriptor() == descriptor);
    return 0;
}
