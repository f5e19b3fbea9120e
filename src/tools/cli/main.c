/* Chooses the command, and turns its result into one message and an exit status. */
#include "tools/cli/commands.h"

#include "base/numbers.h"

#include <string.h>
#include <yoke/version.h>

typedef struct command {
    command_id id;
    const char *name;
    const char *operands;
    size_t max_operands;
    const char *summary;
    const char *examples;
    yk_status (*run)(const invocation *call);
} command;

static const command commands[] = {
    {COMMAND_DEVICES, "devices", "", 0, "List the devices, and say which would be used",
     "  yoke devices", command_devices},
    {COMMAND_TRAIN, "train", " MODEL --data PATH", 1,
     "Train mlp, cnn, resnet18, resnet50, gpt2 or llama",
     "  yoke train cnn --data /usr/share/datasets/fashion-mnist --save cnn.safetensors\n"
     "  yoke train resnet18 --data photos --init resnet18.safetensors --classes 5 --normalize "
     "imagenet\n"
     "  yoke train gpt2 --data tokens.bin --init gpt2/model.safetensors --batch 8 --checkpoint "
     "run.ckpt\n"
     "  yoke train gpt2 --data tokens.bin --resume run.ckpt --checkpoint run.ckpt\n"
     "  yoke train llama --data chats.safetensors --init SmolLM2 --lora 8 --batch 4 --save "
     "adapter\n"
     "  yoke train mlp --data samples.safetensors --devices vulkan:0,opencl:1 --shares 3,1",
     command_train},
    {COMMAND_EVAL, "eval", " MODEL --data PATH --init FILE", 1, "Measure loss and accuracy",
     "  yoke eval cnn --data /usr/share/datasets/fashion-mnist --init cnn.safetensors",
     command_eval},
    {COMMAND_PREDICT, "predict", " MODEL --init FILE PICTURE...", SIZE_MAX,
     "Name the likeliest classes",
     "  yoke predict resnet18 --init flowers.safetensors rose.jpg tulip.png", command_predict},
    {COMMAND_EXPLAIN, "explain", " MODEL --data PATH", 1,
     "Show how a training step would be spread",
     "  yoke explain resnet18 --data photos --batch 64\n"
     "  yoke explain gpt2 --imagine rx7900xtx,rx7900xtx --batch 16 --precision f16",
     command_explain},
    {COMMAND_BENCH, "bench", " [NAME...]", SIZE_MAX, "Run benchmarks on generated data",
     "  yoke bench gemm --devices vulkan:0 --json", command_bench},
    {COMMAND_CHECK, "check", " [NAME...]", SIZE_MAX, "Check that the devices compute correctly",
     "  yoke check --junit results.xml\n"
     "  yoke check products '!*.large' --devices vulkan:0,opencl:1",
     command_check},
    {COMMAND_TUNE, "tune", " [KNOB...]", SIZE_MAX,
     "Time the kernels' variants and host import, and keep the fastest",
     "  yoke tune\n"
     "  yoke tune matrix-product matrix-attention --devices vulkan:0",
     command_tune},
};

static void show_overview(console *out) {
    console_line(out, "Yoke trains neural networks on all the GPUs of a host.\n\nUsage:");
    for (const command *known = commands; known < commands + COUNT_OF(commands); known++) {
        console_line(out, "  yoke %-37s %s",
                     phrase_format("%s%s", known->name, known->operands).text, known->summary);
    }
    console_line(out, "  yoke %-37s %s", "COMMAND --help", "Show a command's options");
    console_line(out, "  yoke --version\n\nExamples:");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        console_line(out, "%s", commands[i].examples);
    }
    console_line(
        out, "\nExit status: 0 success; 1 the work or a check failed; 2 bad usage or bad input.");
}

static void show_help(const command *chosen, console *out) {
    console_line(out, "Usage: yoke %s%s [OPTION...]\n%s. Defaults are in brackets.", chosen->name,
                 chosen->operands, chosen->summary);
    arguments_describe(chosen->id, out);
    console_line(out, "\nExamples:\n%s", chosen->examples);
}

static yk_status run_parsed(const command *chosen, arguments *given, console *out, launched *ranks,
                            yk_failure *failure) {
    if (given->help) {
        show_help(chosen, out);
        return YK_OK;
    }
    if (given->operand_count > chosen->max_operands) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "unexpected \"%s\"; the usage is yoke %s%s",
                    given->operands[chosen->max_operands], chosen->name, chosen->operands);
    }
    out->json = given->json;
    TRY(console_check(out, failure));
    interrupts signals;
    TRY(interrupts_start(&signals, failure));
    bool spreads =
        chosen->id == COMMAND_TRAIN || chosen->id == COMMAND_EVAL || chosen->id == COMMAND_EXPLAIN;
    yk_status status = spreads ? launch_begin(ranks, failure) : YK_OK;
    out->quiet = ranks->rank > 0;
    out->terminal &= !ranks->joined; /* mpirun poses as one, wherever its output goes */
    if (out->quiet) {
        given->log = given->trace = NULL;
    }
    claim_list claims = {0};
    if (status == YK_OK) {
        status = chosen->run(&(invocation){given, out, &signals, failure, ranks, &claims});
    }
    claims_release(&claims);
    if (status == YK_OK) {
        launch_end(ranks, 0); /* the others wait for this one, which may now die of a signal */
    }
    interrupts_stop(&signals, status == YK_OK);
    return status;
}

static yk_status run(char *const *words, size_t count, console *out, launched *ranks,
                     yk_failure *failure) {
    if (count == 0) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "name a command; see yoke --help");
    }
    const char *name = words[0];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        show_overview(out);
        return YK_OK;
    }
    if (strcmp(name, "--version") == 0) {
        console_line(out, "yoke %s", yk_version());
        return YK_OK;
    }
    for (const command *known = commands; known < commands + COUNT_OF(commands); known++) {
        if (strcmp(name, known->name) == 0) {
            arguments given;
            yk_status status =
                arguments_parse(known->id, name, words + 1, count - 1, &given, failure);
            if (status == YK_OK) {
                status = run_parsed(known, &given, out, ranks, failure);
            }
            arguments_free(&given);
            return status;
        }
    }
    return FAIL(failure, YK_ERROR_ARGUMENT, "there is no command \"%s\"; see yoke --help", name);
}

static int exit_status(yk_status status) {
    if (status == YK_ERROR_ARGUMENT || status == YK_ERROR_INPUT) {
        return 2;
    }
    return status == YK_OK ? 0 : 1;
}

int main(int argc, char **argv) {
    console out;
    console_open(&out);
    yk_failure failure;
    launched ranks = {0};
    yk_status status = run(argv + 1, (size_t)MAX(argc - 1, 0), &out, &ranks, &failure);
    if (status == YK_OK) {
        status = console_check(&out, &failure);
    }
    if (status != YK_OK) {
        launch_yield(&ranks);
        out.quiet = false;
        bool unnamed = ranks.rank > 0 && strncmp(failure.message, "rank", strlen("rank")) != 0;
        if (unnamed) {
            failure_set(&failure, status, "rank %d: %s", ranks.rank, failure.message);
        }
        console_message(&out, failure.message);
    }
    console_close(&out);
    launch_end(&ranks, exit_status(status));
    return exit_status(status);
}
