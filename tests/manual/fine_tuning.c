#include "surroundings.h"

static yk_dataset *open_data(const char *path) {
    yk_dataset *data;
    yk_failure failure = {0};
    yk_dataset_open(path, YK_OPTIONS(yk_dataset_options, .sequence_length = 4), &data, &failure);
    expect_no_failure(&failure);
    return data;
}

/* These two save random weights in place of published ones. A step that fetches nothing creates the
 * parameters, and computes nothing. */
static void publish_resnet(yk_context *yk, yk_dataset *data, const char *path) {
    yk_set_training(yk, false);
    yk_step_begin(yk);
    yk_resnet18(yk_dataset_next(data, yk, 32).inputs, NULL);
    end_step(yk);
    yk_weights_save(yk, path, NULL);
    close_context(yk);
}

static void publish_gpt2(yk_context *yk, yk_dataset *data) {
    yk_gpt2_options options = {.size = sizeof options};
    EXPECT(yk_gpt2_read_config("distilgpt2/config.json", &options, NULL) == YK_OK);
    yk_step_begin(yk);
    yk_gpt2(yk_dataset_next(data, yk, 1).inputs, &options);
    end_step(yk);
    yk_gpt2_save(yk, "distilgpt2/model.safetensors", NULL);
    close_context(yk);
}

static void new_head(yk_context *yk, yk_dataset *data, const char *path) {
    yk_set_training(yk, false);
#include "fine_tuning/1.inc"
    EXPECT(yk_tensor_shape(logits).dims[1] == 5);
    end_step_with(logits);
    close_context(yk);
}

static void backbone(yk_context *yk, yk_dataset *data, const char *path) {
    yk_set_training(yk, false);
#include "fine_tuning/2.inc"
    EXPECT(yk_tensor_shape(features).dims[1] == 512);
    end_step_with(features);
    EXPECT(yk_parameter_find(yk, "backbone.conv1.weight")->source != NULL);
    close_context(yk);
}

static void gpt2(yk_context *yk, yk_dataset *data) {
    yk_failure failure = {0};
#include "fine_tuning/3.inc"
    expect_no_failure(&failure);
    end_step_with(loss);
    close_context(yk);
}

static void adapter(yk_context *yk, yk_dataset *data) {
    yk_failure failure = {0};
    yk_optimizer *optimizer;
    EXPECT(yk_optimizer_create(yk, NULL, &optimizer) == YK_OK);
#include "fine_tuning/4.inc"
    expect_no_failure(&failure);
    EXPECT(yk_optimizer_update_count(optimizer) == 1);
    yk_lora_options saved = {.size = sizeof saved};
    EXPECT(yk_lora_read_config("adapter", &saved, NULL) == YK_OK && saved.rank == 8);
    close_context(yk);
}

int main(void) {
    const char *path = "resnet18.safetensors";
    yk_dataset *photos = open_data("one_photo");
    publish_resnet(open_context(), photos, path);
    new_head(open_context(), photos, path);
    backbone(open_context(), photos, path);
    yk_dataset_close(photos);

    yk_dataset *tokens = open_data("tokens.bin");
    publish_gpt2(open_context(), tokens);
    gpt2(open_context(), tokens);
    adapter(open_context(), tokens);
    yk_dataset_close(tokens);
    return 0;
}
