# What the discrete-GPU layer and the OpenCL mock share. The injector is a shared library, so that a
# process has one ledger, which its test can read.
add_library(driver_support OBJECT support.c table.c)
set_target_properties(driver_support PROPERTIES C_VISIBILITY_PRESET hidden)
target_include_directories(driver_support PUBLIC .)

add_library(fault_injector SHARED injector.c)
target_link_libraries(fault_injector PRIVATE driver_support Threads::Threads)
