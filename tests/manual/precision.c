#include "surroundings.h"

int main(void) {
    yk_context *yk;
    yk_failure failure = {0};
#include "precision/1.inc"
    expect_no_failure(&failure);
#include "precision/2.inc"
    end_step_with(yk_linear(yk_linear(begin_step(yk), "attention.rotary", 4), "head", 4));
    close_context(yk);
    return 0;
}
