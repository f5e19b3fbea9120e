/* Gives the library every options struct, each ending where unreadable memory begins, and prints
 * what comes of it. run.sh builds it once, and runs it with a library whose structs have grown.
 *
 * Its argument is "sized", or "unsized" to leave each `size` zero. It writes files where it runs.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <yoke/yoke.h>

static bool sized;
static yk_failure failure;
static yk_context *yk;

static void require(bool holds, int line) {
    if (!holds) {
        (void)fprintf(stderr, "options.c:%d: %s%s\n", line, failure.message, yk_error(yk));
        exit(1);
    }
}
#define REQUIRE(call) require((call) == YK_OK, __LINE__)

static void *at_the_edge(const void *options, size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    int zeros = open("/dev/zero", O_RDONLY);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE, zeros, 0);
    require(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0, __LINE__);
    close(zeros);
    size_t *copy = memcpy(pages + page - size, options, size);
    *copy = sized ? size : 0;
    return copy;
}
#define EDGE(type, ...) at_the_edge(YK_OPTIONS(type, __VA_ARGS__), sizeof(type))

static void write_file(const char *path, const void *data, size_t bytes) {
    FILE *file = fopen(path, "wb");
    require(file && fwrite(data, 1, bytes, file) == bytes && fclose(file) == 0, __LINE__);
}

/* Four pictures of 2x2, as a file of weights can hold them. */
static yk_dataset *open_data(void) {
    const float pixels[16] = {1, 0, 0, 1, 0, 1, 1, 0, 1, 1, 0, 0, 0, 0, 1, 1};
    const int32_t labels[4] = {0, 1, 0, 1};
    REQUIRE(yk_parameter_write(yk, "data.inputs", pixels, YK_F32, YK_SHAPE(4, 1, 2, 2)));
    REQUIRE(yk_parameter_write(yk, "data.labels", labels, YK_I32, YK_SHAPE(4)));
    REQUIRE(yk_weights_save(yk, "data.safetensors", EDGE(yk_weights_options, .scope = "data")));
    yk_dataset *data;
    const yk_transform *transform = EDGE(yk_transform, .deviation = {2, 2, 2});
    REQUIRE(yk_dataset_open("data.safetensors", EDGE(yk_dataset_options, .transform = transform),
                            &data, &failure));
    return data;
}

static yk_tensor compute_loss(yk_batch batch) {
    const yk_parameter_options *start = EDGE(yk_parameter_options, .spread = 0.5);
    yk_tensor x = yk_conv2d(batch.inputs, "conv", 2, 1, EDGE(yk_conv2d_options, .weight = start));
    x = yk_batch_norm(x, "norm", EDGE(yk_batch_norm_options, .group_size = 2));
    x = yk_average_pool(x, 1, EDGE(yk_window_options, .stride = 1));
    x = yk_layer_norm(x, "rows", EDGE(yk_norm_options, .epsilon = 1, .no_parameters = true));
    x = yk_linear_with(x, "mix", 2, EDGE(yk_linear_options, .bias = start));
    yk_tensor logits = yk_mlp(x, EDGE(yk_model_options, .classes = 2, .hidden = 3));
    yk_tensor loss =
        yk_cross_entropy(logits, batch.labels, EDGE(yk_cross_entropy_options, .smoothing = 0.1));
    return yk_add(loss, yk_mse_loss(x, yk_detach(yk_scale(x, 0.9)),
                                    EDGE(yk_loss_options, .reduction = YK_REDUCE_SUM)));
}

static void train(yk_dataset *data) {
    yk_optimizer *sgd;
    REQUIRE(yk_optimizer_create(
        yk, EDGE(yk_optimizer_options, .kind = YK_SGD, .parameters = "!data"), &sgd));
    REQUIRE(yk_optimizer_add_group(
        sgd, EDGE(yk_optimizer_group_options, .parameters = "fc1", .learning_rate = 0.1)));
    REQUIRE(yk_set_loss_scaling(yk, EDGE(yk_loss_scaling_options, .off = true)));
    REQUIRE(yk_set_placement(yk, EDGE(yk_placement_options, .replicate = "fc2")));
    REQUIRE(yk_trace_begin(yk, EDGE(yk_trace_options, .max_events = 1000)));
    for (int step = 0; step < 3; step++) {
        float value;
        const char *explanation;
        yk_step_begin(yk);
        yk_tensor loss = compute_loss(yk_dataset_next(data, yk, 4));
        yk_minimize(sgd, loss);
        yk_fetch(loss, &value, sizeof value);
        REQUIRE(yk_explain(yk, EDGE(yk_explain_options, .json = true), &explanation));
        REQUIRE(yk_verify(yk, EDGE(yk_verify_options, .value_tolerance = 0.25)));
        REQUIRE(yk_step_end(yk));
        printf("loss %a, explained as %c\n", (double)value, *explanation);
    }
    REQUIRE(yk_trace_end(yk, "trace.json"));
    REQUIRE(yk_checkpoint_save_with(yk, "checkpoint",
                                    EDGE(yk_checkpoint_options, .allow_not_finite = true)));
}

static void record_llama(void) {
    yk_tensor tokens = yk_input(yk, (int32_t[]){1, 2, 3}, YK_I32, YK_SHAPE(1, 3));
    const yk_lora_options *lora = EDGE(yk_lora_options, .rank = 3);
    yk_tensor x = yk_llama(tokens, EDGE(yk_llama_options, .vocabulary = 5, .width = 4, .hidden = 2,
                                        .layers = 1, .heads = 2, .lora = lora, .no_head = true));
    x = yk_rotary(x, tokens, EDGE(yk_rotary_options, .amplitude = 2));
    require(yk_tensor_extent(x, 2) == 4, __LINE__);
}

/* These steps are only recorded. */
static void use_the_rest(void) {
    const char config[] = "{\"n_embd\": 8, \"n_head\": 2, \"n_layer\": 1, \"vocab_size\": 5}";
    write_file("config.json", config, strlen(config));
    yk_gpt2_options *sizes = EDGE(yk_gpt2_options, .no_head = true);
    REQUIRE(yk_gpt2_read_config("config.json", sizes, &failure));
    yk_custom_op *custom;
    REQUIRE(yk_custom_create(
        yk, EDGE(yk_custom_options, .name = "one", .axes = "a->a", .source = "return 1.0f;"),
        &custom));
    yk_step_begin(yk);
    yk_tensor x = yk_gpt2(yk_input(yk, (int32_t[]){1, 2, 3}, YK_I32, YK_SHAPE(1, 3)), sizes);
    x = yk_reshape(x, YK_SHAPE(1, 1, 3, -1));
    x = yk_attention(x, x, x, EDGE(yk_attention_options, .causal = true));
    x = yk_embedding(yk_argmax(x, 2), "table", 3, 1, EDGE(yk_embedding_options, .weight = NULL));
    require(yk_tensor_extent(x, 2) == 8, __LINE__);
    record_llama();
}

int main(int count, char **arguments) {
    sized = count > 1 && strcmp(arguments[1], "sized") == 0;
    REQUIRE(yk_open(EDGE(yk_options, .seed = 7), &yk, &failure));
    yk_dataset *data = open_data();
    train(data);
    use_the_rest();
    printf("%d samples of %d, on %s; tolerance %g\n", (int)yk_device_usage_at(yk, 1)->samples,
           (int)yk_dataset_describe(data)->samples, yk_device_at(yk, 1)->id,
           yk_difference_at(yk, 0)->tolerance);
    yk_dataset_close(data);
    yk_close(yk);
    return 0;
}
