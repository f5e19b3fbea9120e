# Each fuzz_NAME.c is a libFuzzer target. They become programs where YOKE_SANITIZE has
# fuzzer-no-link; other builds only compile them, for the warnings and for clang-tidy.
file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
file(GLOB shared_sources CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM shared_sources ${targets})
add_library(fuzz_support OBJECT ${shared_sources})
target_link_libraries(fuzz_support PUBLIC yoke_core)

if(NOT YOKE_SANITIZE MATCHES fuzzer-no-link)
  target_sources(fuzz_support PRIVATE ${targets})
  return()
endif()

target_compile_options(yoke_objects PRIVATE
                       -fsanitize-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/empty_lists.txt)
add_custom_target(fuzzers)
foreach(source IN LISTS targets)
  get_filename_component(program ${source} NAME_WE)
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE fuzz_support)
  target_link_options(${program} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${program})
endforeach()
