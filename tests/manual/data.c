#include "surroundings.h"

static yk_tensor model(yk_tensor pictures) {
    return yk_linear(yk_flatten(pictures), "fc", 5);
}

int main(void) {
    yk_context *yk = open_context();
    yk_optimizer *adamw = create_optimizer(yk, NULL);
    yk_dataset *data;
    yk_failure failure = {0};
#include "data/1.inc"
    expect_no_failure(&failure);
    EXPECT(yk_optimizer_update_count(adamw) == 3);
    yk_dataset_close(data);
    close_context(yk);
    return 0;
}
