#include "example.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static void print_message(void *user, const char *message) {
    (void)user;
    fprintf(stderr, "%s\n", message);
}

static _Noreturn void quit(const char *message) {
    print_message(NULL, message);
    exit(EXIT_FAILURE);
}

yk_context *example_open(void) {
    yk_context *yk;
    yk_failure failure;
    if (yk_open(YK_OPTIONS(yk_options, .on_notice = print_message), &yk, &failure) != YK_OK) {
        quit(failure.message);
    }
    return yk;
}

yk_dataset *example_open_data(const char *path, yk_dataset_part part) {
    yk_dataset *data;
    yk_failure failure;
    if (yk_dataset_open(path, YK_OPTIONS(yk_dataset_options, .part = part), &data, &failure) !=
        YK_OK) {
        quit(failure.message);
    }
    return data;
}

void example_check(yk_context *yk, yk_status status) {
    if (status != YK_OK) {
        print_message(NULL, yk_error(yk));
        yk_close(yk);
        exit(EXIT_FAILURE);
    }
}

void example_check_arguments(int argc, int needed, const char *usage) {
    if (argc != needed + 1 && argc != needed + 2) {
        fprintf(stderr, "usage: %s [WEIGHTS_TO_SAVE]\n", usage);
        exit(EXIT_FAILURE);
    }
}

int example_parse_count(const char *text) {
    char *end;
    long long count = strtoll(text, &end, 10);
    if (*end || count < 1 || count >= INT_MAX) {
        fprintf(stderr, "\"%s\" is not a whole number from 1 to %d\n", text, INT_MAX - 1);
        exit(EXIT_FAILURE);
    }
    return (int)count;
}

yk_optimizer *example_sgd(yk_context *yk, double learning_rate, double momentum) {
    const yk_optimizer_options *options = YK_OPTIONS(
        yk_optimizer_options, .kind = YK_SGD, .learning_rate = learning_rate, .momentum = momentum);
    yk_optimizer *sgd;
    example_check(yk, yk_optimizer_create(yk, options, &sgd));
    return sgd;
}

static float end_step(yk_tensor loss) {
    yk_context *yk = yk_tensor_context(loss);
    float value = 0;
    yk_fetch(loss, &value, sizeof value);
    example_check(yk, yk_step_end(yk));
    return value;
}

void example_end_step(yk_tensor loss, int step) {
    float value = end_step(loss);
    if (step <= 5 || step % 100 == 0) {
        printf("step %d: loss %.7g\n", step, (double)value);
    }
}

void example_end_evaluation(yk_tensor loss) {
    printf("evaluation: loss %.7g\n", (double)end_step(loss));
}

void example_print_usage(yk_context *yk, const char *title) {
    example_check(yk, yk_wait(yk));
    for (size_t d = 0; d < yk_device_count(yk); d++) {
        const yk_device_usage *usage = yk_device_usage_at(yk, d);
        printf("after %s: device %zu (%s): samples %" PRIu64 ", work %" PRIu64 "\n", title, d,
               yk_device_at(yk, d)->id, usage->samples, usage->work);
    }
}

void example_finish(yk_context *yk, const char *weights_path) {
    example_print_usage(yk, "all");
    if (weights_path) {
        example_check(yk, yk_weights_save(yk, weights_path, NULL));
    }
    yk_close(yk);
}
