#include "surroundings.h"

static yk_status train(yk_context *yk) {
    EXPECT(yk_device_count(yk) == 2);
    train_step(yk, create_optimizer(yk, NULL));
    return yk_replicas_check(yk);
}

#include "devices/3.inc"
