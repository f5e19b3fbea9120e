# The two programs that report.py drives.
add_executable(kernel_catalogue catalogue.c)
target_link_libraries(kernel_catalogue PRIVATE test_support)
add_executable(amd_compiler amd.c)
target_include_directories(amd_compiler SYSTEM PRIVATE ${SHADERC_INCLUDE_DIR})
target_link_libraries(amd_compiler PRIVATE yoke_tools Vulkan::Vulkan)
