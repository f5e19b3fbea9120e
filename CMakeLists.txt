cmake_minimum_required(VERSION 3.20)
project(yoke VERSION 0.1.0 LANGUAGES C)

option(YOKE_BUILD_TESTS "Build the test suite, which needs cmocka" OFF)
option(YOKE_MPI "Build yoke_mpi, and let the command use it, if MPI is found" ON)
option(YOKE_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(YOKE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_compile_definitions(_GNU_SOURCE YOKE_VERSION="${PROJECT_VERSION}")
# Without contraction, initial weights have the same bits on hosts with and without FMA.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wpedantic -Wshadow -Wconversion
                    -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wno-missing-field-initializers)
if(YOKE_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()
if(YOKE_SANITIZE)
  add_compile_options(-fsanitize=${YOKE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g)
  add_link_options(-fsanitize=${YOKE_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG 1.6.31 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

file(GLOB shaders CONFIGURE_DEPENDS shaders/*.kernel)
add_custom_command(
  OUTPUT shader_sources.c
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/shaders -DOUTPUT=shader_sources.c
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_shaders.cmake
  DEPENDS ${shaders} cmake/embed_shaders.cmake
  VERBATIM)

# Each back end has a folder below src/hal, which cmake/back_ends.cmake adds.
file(GLOB library_sources CONFIGURE_DEPENDS src/*/*.c)
list(FILTER library_sources EXCLUDE REGEX "/src/(cli|bench|check|mpi)/[^/]*$")
add_library(libyoke STATIC ${library_sources} ${PROJECT_BINARY_DIR}/shader_sources.c)
set_target_properties(libyoke PROPERTIES OUTPUT_NAME yoke)
target_include_directories(libyoke PUBLIC include PRIVATE src)
target_link_libraries(libyoke PRIVATE Threads::Threads ZLIB::ZLIB PkgConfig::JANSSON
                                      PkgConfig::XXHASH JPEG::JPEG PNG::PNG m)
include(cmake/back_ends.cmake)

# The benchmarks and the double-precision references, for the command and the tests.
file(GLOB tool_sources CONFIGURE_DEPENDS src/bench/*.c src/check/*.c)
add_library(yoke_tools STATIC ${tool_sources})
target_include_directories(yoke_tools PUBLIC src)
target_link_libraries(yoke_tools PUBLIC libyoke PkgConfig::JANSSON m)

file(GLOB command_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(yoke ${command_sources})
target_link_libraries(yoke PRIVATE yoke_tools Threads::Threads)

if(YOKE_MPI)
  find_package(MPI 3.0 COMPONENTS C)
endif()
if(YOKE_MPI AND MPI_C_FOUND)
  add_library(yoke_mpi STATIC src/mpi/transport.c)
  target_include_directories(yoke_mpi PRIVATE src)
  target_link_libraries(yoke_mpi PUBLIC libyoke MPI::MPI_C PRIVATE PkgConfig::XXHASH PkgConfig::JANSSON)
  target_link_libraries(yoke PRIVATE yoke_mpi)
  target_compile_definitions(yoke PRIVATE YOKE_WITH_MPI)
endif()

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR OR YOKE_BUILD_TESTS)
  add_subdirectory(examples)
  add_executable(simulate benchmarks/simulate.c)
  target_link_libraries(simulate PRIVATE yoke_tools)
  add_executable(stepper benchmarks/stepper.c)
  target_link_libraries(stepper PRIVATE yoke_tools)
endif()

if(YOKE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
