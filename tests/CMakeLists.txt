# Each test_NAME.c is one cmocka program, in the folder that is named after the part of src/ that it
# tests. cases.cmake says how CTest runs them.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# It holds all of the library and the tools, so that the shader compiler is linked once and not into
# each program.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support SHARED ${support_sources} $<TARGET_OBJECTS:yoke_tools>)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC yoke_internals PkgConfig::CMOCKA Vulkan::Vulkan
                                   PRIVATE yoke_objects)
if(YOKE_SANITIZE MATCHES "address|thread")
  add_library(keep_loaded OBJECT checkers/keep_loaded.c)
  foreach(library yoke_tools example_support test_support)
    target_sources(${library} INTERFACE $<TARGET_OBJECTS:keep_loaded>)
  endforeach()
endif()

file(GLOB test_sources CONFIGURE_DEPENDS */test_*.c)
# These have needs of their own, so their folders build them.
list(FILTER test_sources EXCLUDE REGEX "/test_(oclgrind|ranks|rank_faults|mock_rules)\\.c$")
foreach(source IN LISTS test_sources)
  get_filename_component(program "${source}" NAME_WE)
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE test_support)
endforeach()

file(GLOB expressions CONFIGURE_DEPENDS ops/expressions/*.c)
target_sources(test_ops PRIVATE ops/op_cases.c ${expressions})
target_include_directories(test_dialect SYSTEM PRIVATE ${SHADERC_INCLUDE_DIR})
target_compile_definitions(test_dialect PRIVATE ${shaderc_abilities})
target_link_libraries(test_dialect PRIVATE ${shaderc_libraries})

# The example large_classifier with another backbone, beside the other examples.
set(example ${PROJECT_SOURCE_DIR}/examples/large_classifier)
add_executable(small_classifier ${example}/main.c ${example}/classifier.c examples/small_backbone.c)
target_link_libraries(small_classifier PRIVATE example_support)
set_target_properties(small_classifier PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
add_dependencies(test_examples yoke small_classifier two_models loss_inside autoencoder entry_points
                 embedded)

add_dependencies(test_custom yoke custom_op)
add_subdirectory(fuzz)
add_subdirectory(compilers)
add_subdirectory(injector)
add_subdirectory(layer)
add_subdirectory(opencl_mock)
include(cases.cmake)
include(checkers/cases.cmake)
if(TARGET yoke_mpi)
  include(mpi/cases.cmake)
endif()
include(manual/cases.cmake)

# package/run.sh builds and runs this itself. Here it gets the warnings and clang-tidy.
add_library(package_options OBJECT package/options.c)
target_link_libraries(package_options PRIVATE yoke::yoke)
