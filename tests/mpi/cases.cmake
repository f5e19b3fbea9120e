# The cases that need several processes. The variables keep Open MPI on this host's loopback, and let
# it run as root and with more ranks than cores.
add_executable(test_ranks ${CMAKE_CURRENT_LIST_DIR}/test_ranks.c)
target_link_libraries(test_ranks PRIVATE test_support yoke_mpi_objects)
add_executable(test_rank_faults ${CMAKE_CURRENT_LIST_DIR}/test_rank_faults.c)
target_link_libraries(test_rank_faults PRIVATE test_support yoke_mpi_objects fault_injector)

function(ranks_test case variant label)
  variant_environment(${variant} FALSE environment)
  list(APPEND environment ${common_environment} OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
       OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none
       OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
       OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_mpi_yield_when_idle=1)
  if(YOKE_SANITIZE)
    list(APPEND environment ASAN_OPTIONS=detect_leaks=0:use_sigaltstack=0) # Open MPI leaks
  endif()
  add_test(NAME ${case} COMMAND ${ARGN})
  set_tests_properties(${case} PROPERTIES ENVIRONMENT "${environment}" LABELS "mpi;${label}" TIMEOUT 900)
endfunction()

set(launcher ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG})
ranks_test(ranks.1 vulkan long ${launcher} 1 $<TARGET_FILE:test_ranks>)
ranks_test(ranks.2 vulkan long ${launcher} 2 $<TARGET_FILE:test_ranks>)
ranks_test(ranks.4 vulkan long ${launcher} 4 $<TARGET_FILE:test_ranks>)
ranks_test(ranks.faults discrete long ${launcher} 2 $<TARGET_FILE:test_rank_faults>)
set_property(TEST ranks.faults APPEND PROPERTY ENVIRONMENT GALLIVM_PERF=nopt)
ranks_test(ranks.lost vulkan vulkan ${CMAKE_CURRENT_LIST_DIR}/lost_rank.sh ${launcher})
ranks_test(ranks.command vulkan long ${CMAKE_CURRENT_LIST_DIR}/command.sh ${launcher})
ranks_test(ranks.namespaces vulkan manual ${CMAKE_CURRENT_LIST_DIR}/namespaces.sh $<TARGET_FILE:test_ranks>)
