# The library that mock.h describes. Calls that it lacks are found in the loader that it links.
find_library(OPENCL_LOADER NAMES OpenCL libOpenCL.so.1)
if(YOKE_WITH_OPENCL AND OPENCL_LOADER)
  add_library(opencl_mock MODULE commands.c objects.c queries.c records.c)
  target_include_directories(opencl_mock SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
  target_link_libraries(opencl_mock PRIVATE driver_support fault_injector ${OPENCL_LOADER}
                                            ${CMAKE_DL_LIBS})
  # It names none of the loader's symbols, so a linker might leave that out.
  target_link_options(opencl_mock PRIVATE LINKER:--no-as-needed)
  add_dependencies(test_support opencl_mock)

  add_executable(test_mock_rules test_mock_rules.c)
  target_include_directories(test_mock_rules SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
  target_link_libraries(test_mock_rules PRIVATE test_support)
endif()
target_compile_definitions(test_opencl PRIVATE
                           OPENCL_MOCK="${CMAKE_CURRENT_BINARY_DIR}/libopencl_mock.so")
