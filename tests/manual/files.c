#include "surroundings.h"

static void save(yk_context *yk) {
    const yk_dataset_position position = {.epoch = 2, .sample = 7};
    train_step(yk, create_optimizer(yk, NULL));
#include "files/1.inc"
    close_context(yk);
}

static void resume(yk_context *yk) {
    yk_optimizer *adamw = create_optimizer(yk, NULL);
    yk_dataset_position position = {0};
    yk_failure failure = {0};
#include "files/2.inc"
    expect_no_failure(&failure);
    EXPECT(position.epoch == 2 && position.sample == 7 && yk_optimizer_update_count(adamw) == 1);
    close_context(yk);
}

int main(void) {
    save(open_context());
    resume(open_context());
    return 0;
}
