/* What the examples share. On an error these print it and exit, which the library never does. */
#ifndef YOKE_EXAMPLES_EXAMPLE_H
#define YOKE_EXAMPLES_EXAMPLE_H

#include <yoke/yoke.h>

enum { BATCH = 64 };

/* Opens the devices that YOKE_DEVICES names, or else all GPUs. */
yk_context *example_open(void);
yk_dataset *example_open_data(const char *path, yk_dataset_part part);

void example_check(yk_context *yk, yk_status status);

/* Prints the usage unless there are `needed` arguments, or one more that names a weight file. */
void example_check_arguments(int argc, int needed, const char *usage);
int example_parse_count(const char *text);

yk_optimizer *example_sgd(yk_context *yk, double learning_rate, double momentum);

/* Ends the step, and prints its loss: in the first five steps, and then in every hundredth. */
void example_end_step(yk_tensor loss, int step);

/* Ends a step that did not train, and prints its loss. */
void example_end_evaluation(yk_tensor loss);

/* A line for each device, with the samples and the work that it has had so far. */
void example_print_usage(yk_context *yk, const char *title);

/* Prints the usage, saves the weights unless the path is NULL, and closes the context. */
void example_finish(yk_context *yk, const char *weights_path);

#endif
