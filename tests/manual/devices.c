#include "surroundings.h"

int main(void) {
    yk_context *yk;
    yk_failure failure = {0};
#include "devices/1.inc"
    expect_no_failure(&failure);
    train_step(yk, create_optimizer(yk, NULL));
#include "devices/2.inc"
    EXPECT(yk_device_usage_at(yk, 0)->samples == 3 && yk_device_usage_at(yk, 1)->samples == 1);
    close_context(yk);
    return 0;
}
