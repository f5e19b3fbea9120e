# The library that mock.h describes. Calls that it lacks are found in the loader that it links.
find_library(OPENCL_LOADER NAMES OpenCL libOpenCL.so.1)
if(YOKE_WITH_OPENCL AND OPENCL_LOADER)
  add_library(opencl_mock MODULE mock.c)
  target_include_directories(opencl_mock SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
  target_link_libraries(opencl_mock PRIVATE ${OPENCL_LOADER} ${CMAKE_DL_LIBS})
  add_dependencies(test_opencl opencl_mock)
endif()
target_compile_definitions(test_opencl PRIVATE
                           OPENCL_MOCK="${CMAKE_CURRENT_BINARY_DIR}/libopencl_mock.so")
