/* Whole models in f32 with the GPUs' kernels, against PyTorch. */
#include "support/gpu_runs.h"
#include "support/scratch.h"
#include "support/testing.h"

static void cnn_follows_pytorch_on_one_and_three_devices(void **state) {
    assert_gpu_model_matches(GPU_CNN, YK_F32, *state);
}

static void bottleneck_blocks_follow_pytorch_on_one_and_three_devices(void **state) {
    assert_gpu_model_matches(GPU_BOTTLENECKS, YK_F32, *state);
}

static void resnet18_follows_pytorch_on_one_and_three_devices(void **state) {
    assert_gpu_model_matches(GPU_RESNET18, YK_F32, *state);
}

static void gpt2_follows_pytorch_on_one_and_three_devices(void **state) {
    assert_gpu_model_matches(GPU_GPT2, YK_F32, *state);
}

static void a_gradient_scaled_by_nine_tenths_does_not_match(void **state) {
    assert_scaled_gradient_differs(GPU_CNN, YK_F32, *state);
    assert_scaled_gradient_differs(GPU_BOTTLENECKS, YK_F32, *state);
    assert_scaled_gradient_differs(GPU_GPT2, YK_F32, *state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(cnn_follows_pytorch_on_one_and_three_devices),
        SCRATCH_TEST(bottleneck_blocks_follow_pytorch_on_one_and_three_devices),
        SCRATCH_TEST(resnet18_follows_pytorch_on_one_and_three_devices),
        SCRATCH_TEST(gpt2_follows_pytorch_on_one_and_three_devices),
        SCRATCH_TEST(a_gradient_scaled_by_nine_tenths_does_not_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
