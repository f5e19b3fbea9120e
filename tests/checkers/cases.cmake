# Oclgrind's own programs, and the runs of `yoke check` on each driver and under each checker.
if(YOKE_WITH_OPENCL AND OPENCL_LOADER)
  add_library(oclgrind_loader MODULE ${checkers}/oclgrind_loader.c)
  target_link_libraries(oclgrind_loader PRIVATE ${OPENCL_LOADER})
  add_executable(test_oclgrind ${checkers}/test_oclgrind.c)
  target_link_libraries(test_oclgrind PRIVATE test_support)
  add_dependencies(test_oclgrind oclgrind_loader)
  foreach(target oclgrind_loader test_oclgrind)
    target_include_directories(${target} SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
  endforeach()
  device_test(oclgrind LONG oclgrind uninitialized)
endif()

set(small !*.large)
set(gpu_variants !*.register !*.plain)

# Each of the two lavapipes runs everything.
if(validation_is_current)
  check_test(vulkan ONLY_VALIDATED --devices vulkan:0,vulkan:0)
else()
  check_test(few_groups ONLY_VALIDATED --devices vulkan:0,vulkan:0)
endif()
check_test(mixed ONLY_VALIDATED exchange training)
check_test(swiftshader ONLY_VALIDATED ${small} !products !attention !training)
check_test(opencl ${small} !products !attention !training)
check_test(gpu_assisted ${small} ${gpu_variants} !training)

# Oclgrind takes one device at a time, since its contexts share variables without a lock.
check_test(oclgrind ${small} ${gpu_variants} !training)
check_test(uninitialized *.shared ${small})
