# The cases in which drivers fail, or runs go on for long. `mocked` is PoCL behind the mock loader,
# with a GPU's two queues.
variant(mocked NEEDS pocl-opencl-icd OPENCL DEVICES opencl:0
        SET YOKE_OPENCL_LIBRARY=${CMAKE_CURRENT_BINARY_DIR}/opencl_mock/libopencl_mock.so
            YOKE_OPENCL_COPY_QUEUE=1)
variant(two_drivers NEEDS mesa-vulkan-drivers chromium-common DISCRETE)
variant(discrete_whole NEEDS mesa-vulkan-drivers DISCRETE SET YOKE_TEST_WHOLE=1)
variant(mocked_whole NEEDS pocl-opencl-icd OPENCL DEVICES opencl:0
        SET ${mocked_SET} YOKE_TEST_WHOLE=1)

device_test(cards LONG two_drivers NEVER_VALIDATED)
device_test(command_faults discrete NEVER_VALIDATED)
device_test(faults discrete mocked MANUAL discrete_whole mocked_whole NEVER_VALIDATED)
device_test(given_cards mocked NEVER_VALIDATED)
device_test(hangs discrete mocked NEVER_VALIDATED)
device_test(sharing vulkan LONG opencl NEVER_VALIDATED)
device_test(soak LONG discrete MANUAL discrete_whole mocked mocked_whole NEVER_VALIDATED)
if(TARGET test_mock_rules)
  device_test(mock_rules mocked NEVER_VALIDATED)
endif()

foreach(program cards faults hangs layer opencl soak)
  target_link_libraries(test_${program} PRIVATE fault_injector)
endforeach()
