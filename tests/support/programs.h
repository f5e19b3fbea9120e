/* Small programs that are written by hand, for testing the stages of planning without a context. */
#ifndef YOKE_TESTS_PROGRAMS_H
#define YOKE_TESTS_PROGRAMS_H

#include "plan/print.h"
#include "plan/workspace.h"

/* GPUs with equal shares and with transfer queues, whose buffers hold at most `max_bytes`. */
void machine_of_gpus(machine *m, int devices, uint64_t max_bytes);

#define SAMPLE_ROWS 8
#define SAMPLE_COLUMNS 64

/* The nodes of the sample. X is a batch of SAMPLE_ROWS by SAMPLE_COLUMNS, and the one fetch is
 * TOTAL, the sum of (X * X + X) * X over the batch. */
enum { SAMPLE_X, SAMPLE_SQUARE, SAMPLE_PLUS, SAMPLE_TERMS, SAMPLE_TOTAL, SAMPLE_NODES };

/* The sample on two GPUs, and a workspace to plan it in. A test may change all three. */
typedef struct sample {
    machine machine;
    program program;
    workspace space;
    text printed;
} sample;

/* cmocka's set-up and tear-down, whose state is a sample. A stage that fails ends the program. */
int sample_begin(void **state);
int sample_end(void **state);

#define SAMPLE_TEST(name) cmocka_unit_test_setup_teardown(name, sample_begin, sample_end)

/* Compares what has been printed, and shows it if it differs. */
void assert_printed(const sample *s, const char *expected);

#endif
