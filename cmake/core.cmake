# Compiles the library once, as `yoke_objects`. `yoke_core` is an archive of those with their internal
# names, for the command and the tests.
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
include(cmake/pictures.cmake)

# The internal headers, and the libraries that they use.
add_library(yoke_internals INTERFACE)
target_include_directories(yoke_internals INTERFACE include src)
target_link_libraries(yoke_internals INTERFACE Threads::Threads ZLIB::ZLIB PkgConfig::JANSSON
                                               PkgConfig::XXHASH PkgConfig::UTF8PROC yoke_pictures m)
# The same as files and names, for those who link the static library.
set(needed_libraries ${JANSSON_LINK_LIBRARIES} ${XXHASH_LINK_LIBRARIES} ${UTF8PROC_LINK_LIBRARIES}
                     ${picture_libraries} ${ZLIB_LIBRARY_RELEASE} pthread m)

file(GLOB_RECURSE shaders CONFIGURE_DEPENDS shaders/*.kernel)
add_custom_command(
  OUTPUT shader_sources.c
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/shaders -DOUTPUT=shader_sources.c
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_shaders.cmake
  DEPENDS ${shaders} cmake/embed_shaders.cmake
  VERBATIM)

# Each back end has a folder below src/hal, which back_ends.cmake adds.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER library_sources EXCLUDE REGEX "/src/(tools/(cli|bench|check)|mpi|hal/(vulkan|opencl))/")
add_library(yoke_objects OBJECT ${library_sources} ${PROJECT_BINARY_DIR}/shader_sources.c)
target_link_libraries(yoke_objects PUBLIC yoke_internals)
# objcopy cannot hide names in the objects of link-time optimisation.
target_compile_options(yoke_objects PRIVATE -fno-lto -fno-semantic-interposition)

add_library(yoke_core STATIC)
target_link_libraries(yoke_core PUBLIC yoke_internals PRIVATE yoke_objects)
