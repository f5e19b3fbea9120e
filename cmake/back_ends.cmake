# Adds the back ends to the target `libyoke`, and links what they need.
# CMAKE_PREFIX_PATH or the variable VULKAN_SDK picks another Vulkan and shaderc than the system's.
include(CheckCSourceCompiles)

find_package(Vulkan 1.3.216 REQUIRED)
find_path(SHADERC_INCLUDE_DIR shaderc/shaderc.h HINTS ENV VULKAN_SDK PATH_SUFFIXES include REQUIRED)
find_library(SHADERC_LIBRARY NAMES shaderc_shared shaderc shaderc_combined NAMES_PER_DIR
             HINTS ENV VULKAN_SDK PATH_SUFFIXES lib REQUIRED)

# Debian 12's shared shaderc has undefined symbols, so try it before relying on it.
function(find_shaderc_libraries result)
  set(CMAKE_REQUIRED_INCLUDES ${SHADERC_INCLUDE_DIR})
  set(CMAKE_REQUIRED_LIBRARIES ${SHADERC_LIBRARY})
  check_c_source_compiles("#include <shaderc/shaderc.h>
    int main(void) { return !shaderc_compiler_initialize(); }" SHADERC_LINKS_ALONE)
  if(SHADERC_LINKS_ALONE)
    set(${result} ${SHADERC_LIBRARY} PARENT_SCOPE)
    return()
  endif()
  # In the order of their dependencies. Which of them exist depends on the version and the packager.
  get_filename_component(folder ${SHADERC_LIBRARY} DIRECTORY)
  set(archives "")
  foreach(name shaderc_combined glslang SPIRV MachineIndependent GenericCodeGen OSDependent
               OGLCompiler SPIRV-Tools-opt SPIRV-Tools)
    if(EXISTS ${folder}/lib${name}.a)
      list(APPEND archives ${folder}/lib${name}.a)
    endif()
  endforeach()
  if(NOT archives MATCHES "shaderc_combined")
    message(FATAL_ERROR "${SHADERC_LIBRARY} does not link, and no libshaderc_combined.a is beside it")
  endif()
  set(${result} ${archives} PARENT_SCOPE)
endfunction()

# Identifies the compiler in the keys of cached SPIR-V.
function(digest_files result)
  set(digests "")
  foreach(path IN LISTS ARGN)
    file(MD5 ${path} digest)
    string(APPEND digests ${digest})
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  string(MD5 digest ${digests})
  set(${result} ${digest} PARENT_SCOPE)
endfunction()

find_shaderc_libraries(shaderc_libraries)
digest_files(shaderc_digest ${shaderc_libraries})
set_source_files_properties(src/hal/vulkan/program.c PROPERTIES COMPILE_DEFINITIONS
  "SHADERC_DIGEST=\"${shaderc_digest}\";SHADERC_IS_SHARED=$<BOOL:${SHADERC_LINKS_ALONE}>")

file(GLOB vulkan_sources CONFIGURE_DEPENDS src/hal/vulkan/*.c)
target_sources(libyoke PRIVATE ${vulkan_sources})
target_include_directories(libyoke SYSTEM PRIVATE ${SHADERC_INCLUDE_DIR})
target_link_libraries(libyoke PRIVATE Vulkan::Vulkan ${shaderc_libraries} ${CMAKE_DL_LIBS})
if(NOT SHADERC_LINKS_ALONE)
  target_link_libraries(libyoke PRIVATE stdc++)
endif()

# OpenCL needs only its headers here: the loader is opened at run time.
option(YOKE_OPENCL "Build the OpenCL back end, if its headers are found" ON)
find_path(OPENCL_INCLUDE_DIR CL/cl.h)
if(YOKE_OPENCL AND OPENCL_INCLUDE_DIR)
  set(YOKE_WITH_OPENCL ON)
  file(GLOB opencl_sources CONFIGURE_DEPENDS src/hal/opencl/*.c)
  target_sources(libyoke PRIVATE ${opencl_sources})
  target_include_directories(libyoke SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
  set_source_files_properties(src/hal/inventory.c PROPERTIES COMPILE_DEFINITIONS YOKE_WITH_OPENCL)
else()
  message(STATUS "Building without OpenCL")
endif()
