# How CTest runs the test programs: one line for each tests/test_NAME.c. variants.cmake defines the
# variants. Those after LONG are left to .ci/run, and those after MANUAL to `ctest -L manual`.
include(${CMAKE_CURRENT_LIST_DIR}/variants.cmake)

host_test(balance)
host_test(dialect)
host_test(formats)
host_test(host)
host_test(plan)
host_test(plan_placement)
host_test(selection)

device_test(command vulkan)
device_test(command_inspect discrete)
device_test(command_resume vulkan)
device_test(command_training vulkan)
device_test(convolution vulkan discrete LONG opencl)
device_test(data vulkan)
device_test(devices vulkan discrete LONG late_compute opencl)
device_test(graphs vulkan LONG discrete late_compute)
device_test(hal vulkan discrete late_compute opencl copy_queue LONG swiftshader)
device_test(inspect vulkan LONG discrete copy_queue)
device_test(huge_logits MANUAL opencl)
device_test(matmul vulkan discrete LONG opencl)
device_test(mixed LONG mixed)
device_test(models vulkan small_buffers LONG discrete late_compute opencl)
device_test(numerics vulkan LONG discrete opencl)
device_test(opencl opencl)
device_test(ops vulkan LONG opencl MANUAL discrete few_groups)
device_test(picture_folders vulkan)
device_test(pictures vulkan)
device_test(predict vulkan)
device_test(placement vulkan LONG discrete)
device_test(steps vulkan discrete opencl)
device_test(weights vulkan)

device_test(hangs discrete NEVER_VALIDATED)

# These plant faults, to prove that the checkers are live.
device_test(layer discrete NEVER_VALIDATED)
device_test(sanitizers discrete NEVER_VALIDATED ONLY_SANITIZED)
device_test(validation discrete ONLY_VALIDATED)

finish_cases()

# Chance is a loss of 1.39.
variant_environment(vulkan FALSE environment)
add_test(NAME example COMMAND two_models)
set_tests_properties(example PROPERTIES
  ENVIRONMENT "${environment};${common_environment};YOKE_DEVICES=vulkan:0,vulkan:0" LABELS vulkan
  PASS_REGULAR_EXPRESSION "computed 6400 samples.*computed 6400 samples.*loss 0\\.[0-3]")
