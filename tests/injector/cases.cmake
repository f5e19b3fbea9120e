# The cases in which drivers fail. `mocked` is PoCL behind the mock loader, with a GPU's two queues.
variant(mocked NEEDS pocl-opencl-icd OPENCL DEVICES opencl:0
        SET YOKE_OPENCL_LIBRARY=${CMAKE_CURRENT_BINARY_DIR}/opencl_mock/libopencl_mock.so
            YOKE_OPENCL_COPY_QUEUE=1)

device_test(faults discrete mocked NEVER_VALIDATED)
device_test(hangs discrete mocked NEVER_VALIDATED)

foreach(program faults hangs layer opencl)
  target_link_libraries(test_${program} PRIVATE fault_injector)
endforeach()
