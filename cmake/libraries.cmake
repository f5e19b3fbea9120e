# The libraries that programs link: yoke::yoke, yoke::static and yoke::mpi. Only names that start
# with yk_ are visible in them.
function(publish_library target exported file)
  add_library(yoke::${exported} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${exported} OUTPUT_NAME ${file}
                                             LINKER_LANGUAGE C)
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL SHARED_LIBRARY)
    set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
    set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION}
                          SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})
    # Drivers' threads and abandoned workers outlive a context, so the code must stay loaded.
    target_link_options(${target} PRIVATE LINKER:--version-script=${exports},-z,nodelete,--as-needed)
    if(NOT YOKE_SANITIZE) # clang leaves a sanitizer's names to the program
      target_link_options(${target} PRIVATE LINKER:--no-undefined)
    endif()
  endif()
endfunction()

add_library(yoke_shared SHARED)
target_link_libraries(yoke_shared PRIVATE yoke_objects)
publish_library(yoke_shared yoke yoke)

# One object, so that its parts' names for each other can be local.
add_custom_command(
  OUTPUT yoke.o
  COMMAND ${CMAKE_LINKER} -r -o yoke.o $<TARGET_OBJECTS:yoke_objects>
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=yk_* yoke.o
  DEPENDS yoke_objects $<TARGET_OBJECTS:yoke_objects>
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(yoke_static STATIC ${PROJECT_BINARY_DIR}/yoke.o)
target_link_libraries(yoke_static INTERFACE ${needed_libraries})
publish_library(yoke_static static yoke)

if(YOKE_MPI)
  find_package(MPI 3.0 COMPONENTS C)
endif()
if(YOKE_MPI AND MPI_C_FOUND)
  add_library(yoke_mpi_objects OBJECT src/mpi/transport.c)
  target_link_libraries(yoke_mpi_objects PUBLIC MPI::MPI_C PRIVATE yoke_internals)

  # It has its own copy of the helpers that it uses, none of which keeps any state.
  add_library(yoke_mpi SHARED src/base/arena.c src/os/clock.c src/base/failure.c src/base/options.c)
  target_link_libraries(yoke_mpi PUBLIC yoke_shared MPI::MPI_C PRIVATE yoke_mpi_objects yoke_internals)
  publish_library(yoke_mpi mpi yoke_mpi)
endif()
