#include "surroundings.h"

static void groups(yk_context *yk) {
#include "training/1.inc"
    yk_minimize(adamw, yk_mean(yk_linear(begin_step(yk), "head", 4), YK_ALL_AXES));
    end_step(yk);
    close_context(yk);
}

static yk_tensor critic(yk_tensor x) {
    return yk_linear(x, "critic", 4);
}

static void several_optimizers(yk_context *yk) {
    yk_optimizer *critic_optimizer = create_optimizer(yk, "critic");
    yk_optimizer *generator_optimizer = create_optimizer(yk, "generator");
    yk_tensor critic_loss = yk_mean(critic(yk_linear(begin_step(yk), "generator", 4)), YK_ALL_AXES);
    yk_tensor generator_loss = yk_negate(critic_loss);
#include "training/2.inc"
    end_step(yk);
    close_context(yk);
}

static void gradient_penalty(yk_context *yk) {
    yk_optimizer *adam = create_optimizer(yk, NULL);
    yk_tensor x = begin_step(yk);
#include "training/3.inc"
    end_step(yk);
    close_context(yk);
}

static void freezing(yk_context *yk) {
    yk_optimizer *adamw = create_optimizer(yk, NULL);
#include "training/4.inc"
    yk_tensor x = yk_dropout(begin_step(yk), "backbone.dropout", 0.5);
    yk_minimize(adamw, yk_mean(yk_linear(x, "backbone.layer4", 4), YK_ALL_AXES));
    end_step(yk);
    close_context(yk);
}

static void kept_tensors(yk_context *yk) {
    for (int step = 0; step < 2; step++) {
        yk_tensor x = begin_step(yk);
#include "training/5.inc"
        end_step_with(h);
    }
    close_context(yk);
}

static void mixed_precision(void) {
    yk_context *yk;
    yk_failure failure = {0};
#include "training/6.inc"
    expect_no_failure(&failure);
#include "training/7.inc"
    end_step_with(yk_linear(yk_linear(begin_step(yk), "attention.rotary", 4), "head", 4));
    close_context(yk);
}

static yk_tensor loss_of_next_batch(yk_context *yk) {
    return yk_mean(yk_linear(yk_full(yk, YK_SHAPE(4, 4), 1), "fc", 4), YK_ALL_AXES);
}

static void deferring(yk_context *yk) {
    yk_optimizer *adamw = create_optimizer(yk, NULL);
    const int steps = 3;
#include "training/8.inc"
    EXPECT(status == YK_OK && yk_finished_steps(yk) == 3 && losses[0] < losses[1]);
    close_context(yk);
}

int main(void) {
    groups(open_context());
    several_optimizers(open_context());
    gradient_penalty(open_context());
    freezing(open_context());
    kept_tensors(open_context());
    mixed_precision();
    deferring(open_context());
    return 0;
}
