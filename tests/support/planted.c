#include "support/planted.h"

#include "support/harness.h"

void planted_run(const char *body) {
    const uint32_t zeros[HARNESS_GROUP_SIZE] = {0};
    harness *h = harness_open(0, 1);
    hal_range written = {harness_upload(h, zeros, HARNESS_GROUP_SIZE), 0, sizeof zeros};
    hal_range fresh = {harness_buffer(h, HAL_MEMORY_DEVICE, sizeof zeros), 0, sizeof zeros};
    hal_command dispatch = {
        HAL_DISPATCH, harness_program(h, 2, body), {written, fresh}, .groups = {1, 1}};
    harness_run(HARNESS_LIST(h, HAL_QUEUE_COMPUTE, dispatch));
    harness_close(h);
}
