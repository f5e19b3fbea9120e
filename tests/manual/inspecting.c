#include "surroundings.h"

int main(void) {
    yk_context *yk = open_context();
    yk_optimizer *adamw = create_optimizer(yk, NULL);
    yk_tensor loss = yk_mean(yk_linear(begin_step(yk), "fc", 4), YK_ALL_AXES);
#include "inspecting/1.inc"
    EXPECT(strstr(plan, "fc.weight") && yk_optimizer_update_count(adamw) == 1);
    close_context(yk);
    return 0;
}
