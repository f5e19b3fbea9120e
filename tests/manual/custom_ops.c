#include "surroundings.h"

#include "custom_ops/3.inc"

int main(void) {
    const int64_t batch = 4;
    const int64_t length = 4;
    yk_context *yk = open_context();
#include "custom_ops/1.inc"
    yk_tensor x = begin_step(yk);
#include "custom_ops/2.inc"
    end_step_with(y);
#include "custom_ops/4.inc"
    close_context(yk);
    return 0;
}
