/* The command line: parsing it, describing it, and carrying it over to a resumed run. */
#ifndef YOKE_TOOLS_CLI_OPTIONS_ARGUMENTS_H
#define YOKE_TOOLS_CLI_OPTIONS_ARGUMENTS_H

#include "base/text.h"
#include "tools/cli/console.h"

/* Bits, so that an option can name all the commands that take it. */
typedef enum command_id {
    COMMAND_DEVICES = 1,
    COMMAND_TRAIN = 2,
    COMMAND_EVAL = 4,
    COMMAND_BENCH = 8,
    COMMAND_EXPLAIN = 16,
    COMMAND_PREDICT = 32,
    COMMAND_CHECK = 64,
    COMMAND_TUNE = 128,
} command_id;

typedef enum model_size {
    MODEL_CLASSES, /* or the vocabulary */
    MODEL_HIDDEN,
    MODEL_LAYERS,
    MODEL_HEADS,
    MODEL_WIDTH,
    MODEL_POSITIONS,
    MODEL_SIZES,
} model_size;

#define MAX_OPTIONS 96

/* What was not given has the table's default, or else is NULL or 0, but -1 for `weight_decay` and
 * `decay_factor`. An int is the place of a word among those of its option. */
typedef struct arguments {
    const char **operands;
    size_t operand_count;
    const char *words[MAX_OPTIONS]; /* for each option that was given, its value or "" */

    const char *data;
    const char *val;
    const char *init;
    const char *save;
    const char *save_best;
    const char *logits;
    const char *checkpoint;
    const char *resume;
    const char *log;
    const char *trace;
    const char *junit;
    const char *kernels_to;
    int64_t checkpoint_every;
    double checkpoint_seconds;
    bool no_checkpoint;
    bool overwrite;
    bool carry_on;
    bool restarts; /* no option: --resume was dropped, since it names the absent --checkpoint */

    int64_t sizes[MODEL_SIZES];
    int64_t norm_group;
    double dropout;

    int64_t lora;
    double lora_alpha;
    const char *adapter;
    int base_type;
    bool merge;

    int64_t batch;
    int64_t epochs;
    int64_t steps;
    int64_t eval_every;
    uint64_t seed;
    bool no_shuffle;

    int optimizer;
    int schedule;
    double learning_rate;
    double momentum;
    bool nesterov;
    double weight_decay;
    const char *no_decay;
    double clip;
    int64_t warmup;
    int64_t decay_steps;
    double decay_factor;
    const char *freeze;
    const char *eval_layers;

    int64_t image_size;
    int64_t resize;
    int64_t channels;
    int64_t padding;
    bool random_crop;
    bool flip;
    float mean[3];
    float deviation[3];
    const char *normalize;
    int64_t sequence;
    const char *token_type;
    double val_fraction;
    bool skip_damaged;
    bool no_parts;
    bool keep_labels;
    const char *channel_axis;
    int64_t workers;

    const char *devices;
    const char *imagine;
    const char *shares;
    const char *kernels;
    const char *host_import;
    double timeout;
    int precision;
    const char *f32_layers;
    int gradient_exchange;
    int placement;
    int64_t max_memory; /* in MiB */
    int64_t accumulate;
    const char *stages;
    const char *split;
    const char *replicate;
    const char *recompute;

    int64_t top;
    bool verify;
    bool everything;
    bool list;
    bool json;
    bool help;
} arguments;

/* Parses the words after the command's name, and points into them. Call arguments_free after a
 * failure too. */
yk_status arguments_parse(command_id command, const char *command_name, char *const *words,
                          size_t count, arguments *parsed, yk_failure *failure);
void arguments_free(arguments *parsed);

/* Both take the name of an option of train. The second makes it count as not given, and leaves its
 * field. */
bool arguments_has(const arguments *given, const char *name);
void arguments_forget(arguments *given, const char *name);

/* A line for each option that the command takes. */
void arguments_describe(command_id command, console *out);

/* The given options that decide a run's results, as an object for a checkpoint. */
json_t *arguments_remember(const arguments *given);

/* Adds a line for each option that all ranks must have alike. */
void arguments_list_common(const arguments *given, text *lines);

/* Takes from such an object the options that were not given, and points into it. One that was
 * given otherwise gets a notice, or is an error if a run cannot change it. */
yk_status arguments_inherit(arguments *given, const json_t *remembered, console *out,
                            yk_failure *failure);

#endif
