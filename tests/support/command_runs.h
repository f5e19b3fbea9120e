/* A folder with a little data, and assertions on runs of the yoke command there. */
#ifndef YOKE_TESTS_COMMAND_RUNS_H
#define YOKE_TESTS_COMMAND_RUNS_H

#include "base/text.h"
#include "support/contexts.h"
#include "support/json_fields.h"
#include "support/process.h"
#include "support/scratch.h"
#include "support/testing.h"

enum { SAMPLES = 30, TEST_SAMPLES = 9, SIDE = 8, PIXELS = SIDE * SIDE, CLASSES = 3 };

#define TRAIN_MLP "train mlp --data data.safetensors --hidden 12 --batch 8"
#define SAVING " --save out/weights"

/* The folder is the test's state. It has data.safetensors, whose last label is ignored; idx/; and
 * out/weights, holding "old". */
#define COMMAND_TEST(test) cmocka_unit_test_setup_teardown(test, make_folder, scratch_remove)
int make_folder(void **state);

/* A named device gives no notice of a fall-back, which would be a second message. */
void name_test_device(void);

/* "--devices", with so many logical ones. */
phrase devices_option(int count);

/* The line must have --json. */
void run_well(const char *folder, const char *line);

/* The first also asserts the second: that out/ is as it was made. */
void assert_fails(const char *folder, const char *line, int status, const char *expected);
void assert_nothing_written(const char *folder);

/* The first letter of each event. */
phrase outline(const json_t *events);

void read_tensor(const char *folder, const char *file_name, const char *name, yk_shape shape,
                 float *values);

#endif
