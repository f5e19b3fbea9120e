# find_package(yoke) gives yoke::yoke and yoke::static. Its component `mpi` adds yoke::mpi.
include(CMakeFindDependencyMacro)
include(${CMAKE_CURRENT_LIST_DIR}/yoke-targets.cmake)

if("mpi" IN_LIST yoke_FIND_COMPONENTS AND EXISTS ${CMAKE_CURRENT_LIST_DIR}/yoke-mpi-targets.cmake)
  find_dependency(MPI 3.0 COMPONENTS C)
  include(${CMAKE_CURRENT_LIST_DIR}/yoke-mpi-targets.cmake)
  set(yoke_mpi_FOUND TRUE)
endif()

foreach(yoke_component IN LISTS yoke_FIND_COMPONENTS)
  if(yoke_FIND_REQUIRED_${yoke_component} AND NOT yoke_${yoke_component}_FOUND)
    set(yoke_FOUND FALSE)
    set(yoke_NOT_FOUND_MESSAGE "This build of Yoke has no component ${yoke_component}.")
  endif()
endforeach()
