# The manual's samples. Each PAGE.c here is a program that includes the C blocks of that page.
# hosts.c has the MPI program of devices.md, which needs a launcher.
set(manual ${CMAKE_CURRENT_LIST_DIR})
set(samples ${CMAKE_CURRENT_BINARY_DIR}/manual)

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md
     ${PROJECT_SOURCE_DIR}/docs/internals/*.md)
add_custom_command(
  OUTPUT ${samples}/extracted
  COMMAND python3 -B ${manual}/pages.py ${samples}/blocks
  COMMAND ${CMAKE_COMMAND} -E touch ${samples}/extracted
  DEPENDS ${manual}/pages.py ${pages} VERBATIM)
add_custom_target(sample_blocks DEPENDS ${samples}/extracted)

add_library(sample_surroundings STATIC ${manual}/surroundings.c)
target_include_directories(sample_surroundings PUBLIC ${samples}/blocks)
target_compile_options(sample_surroundings PUBLIC -Werror)
target_link_libraries(sample_surroundings PUBLIC yoke::yoke m)
if(TARGET keep_loaded)
  target_sources(sample_surroundings INTERFACE $<TARGET_OBJECTS:keep_loaded>)
endif()

add_custom_target(samples)
add_dependencies(samples yoke)
function(add_sample page)
  add_executable(sample_${page} ${manual}/${page}.c)
  target_link_libraries(sample_${page} PRIVATE sample_surroundings ${ARGN})
  set_target_properties(sample_${page} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${samples})
  set_source_files_properties(${manual}/${page}.c PROPERTIES OBJECT_DEPENDS ${samples}/extracted)
  add_dependencies(sample_${page} sample_blocks)
  add_dependencies(samples sample_${page})
endfunction()

file(GLOB harnesses CONFIGURE_DEPENDS RELATIVE ${manual} ${manual}/*.c)
list(TRANSFORM harnesses REPLACE "\\.c$" "")
list(REMOVE_ITEM harnesses hosts surroundings)
foreach(page IN LISTS harnesses)
  add_sample(${page})
endforeach()

set(run python3 -B ${manual}/run_samples.py)
list(TRANSFORM harnesses PREPEND ${samples}/sample_ OUTPUT_VARIABLE programs)
add_case(pages COMMAND python3 -B ${manual}/test_pages.py LABELS host)
add_variant(samples vulkan "" ${run} programs ${programs})
add_variant(sample_commands vulkan "" ${run} commands)
if(TARGET yoke::mpi)
  add_sample(hosts yoke::mpi)
  ranks_test(ranks.sample vulkan vulkan ${launcher} 2 $<TARGET_FILE:sample_hosts>)
endif()
