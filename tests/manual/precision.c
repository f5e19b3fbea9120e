#include "surroundings.h"

int main(void) {
    yk_context *yk;
    yk_failure failure = {0};
#include "precision/1.inc"
    expect_no_failure(&failure);
    end_step_with(yk_linear(begin_step(yk), "fc", 4));
    close_context(yk);
    return 0;
}
