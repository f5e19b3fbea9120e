# Adds the back ends to the target `yoke_objects`, and links what they need.
# CMAKE_PREFIX_PATH or the variable VULKAN_SDK picks another Vulkan and shaderc than the system's.
include(CheckCSourceCompiles)
include(CheckCSourceRuns)

find_package(Vulkan 1.3.216 REQUIRED)
find_path(SHADERC_INCLUDE_DIR shaderc/shaderc.h HINTS ENV VULKAN_SDK PATH_SUFFIXES include REQUIRED)
find_library(SHADERC_LIBRARY NAMES shaderc_shared shaderc shaderc_combined NAMES_PER_DIR
             HINTS ENV VULKAN_SDK PATH_SUFFIXES lib REQUIRED)

if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  set(programs_run TRUE)
endif()

# Debian 12's shared shaderc has undefined symbols, so try it before relying on it. Only some linkers
# object to them.
function(find_shaderc_libraries result)
  set(CMAKE_REQUIRED_INCLUDES ${SHADERC_INCLUDE_DIR})
  set(CMAKE_REQUIRED_LIBRARIES ${SHADERC_LIBRARY})
  set(program "#include <shaderc/shaderc.h>
    int main(void) { return !shaderc_compiler_initialize(); }")
  if(programs_run)
    check_c_source_runs("${program}" SHADERC_LINKS_ALONE)
  else()
    check_c_source_compiles("${program}" SHADERC_LINKS_ALONE)
  endif()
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

# shaderc has no call that gives its version, so ask it for a GLSL extension. Gives 1 or 0.
function(shaderc_knows extension result)
  set(CMAKE_REQUIRED_INCLUDES ${SHADERC_INCLUDE_DIR})
  set(CMAKE_REQUIRED_LIBRARIES ${shaderc_libraries} stdc++ m Threads::Threads)
  set(answer ${extension}_in_shaderc_${shaderc_digest})
  if(programs_run)
    check_c_source_runs("#include <shaderc/shaderc.h>
      int main(void) {
        char text[] = \"#version 450|#extension ${extension} : require|void main() {}\";
        for (char *c = text; *c; c++) { *c = *c == '|' ? 10 : *c; }
        return shaderc_result_get_num_errors(shaderc_compile_into_spv(shaderc_compiler_initialize(),
          text, sizeof text - 1, shaderc_compute_shader, \"probe\", \"main\", 0)) != 0;
      }" ${answer})
  endif()
  set(${result} $<BOOL:${${answer}}> PARENT_SCOPE)
endfunction()

find_shaderc_libraries(shaderc_libraries)
digest_files(shaderc_digest ${shaderc_libraries})
set_source_files_properties(src/hal/vulkan/program.c PROPERTIES COMPILE_DEFINITIONS
  "SHADERC_DIGEST=\"${shaderc_digest}\";SHADERC_IS_SHARED=$<BOOL:${SHADERC_LINKS_ALONE}>")
shaderc_knows(GL_KHR_cooperative_matrix has_matrices)
shaderc_knows(GL_EXT_bfloat16 has_bf16)
set(shaderc_abilities SHADERC_HAS_MATRICES=${has_matrices} SHADERC_HAS_BF16=${has_bf16})
set_property(SOURCE src/hal/vulkan/matrices.c PROPERTY COMPILE_DEFINITIONS ${shaderc_abilities})

file(GLOB vulkan_sources CONFIGURE_DEPENDS src/hal/vulkan/*.c)
target_sources(yoke_objects PRIVATE ${vulkan_sources})
target_include_directories(yoke_objects SYSTEM PRIVATE ${SHADERC_INCLUDE_DIR})
if(NOT SHADERC_LINKS_ALONE)
  list(APPEND shaderc_libraries stdc++ m)
endif()
target_link_libraries(yoke_objects PUBLIC Vulkan::Vulkan ${shaderc_libraries} ${CMAKE_DL_LIBS})
list(PREPEND needed_libraries ${Vulkan_LIBRARY} ${shaderc_libraries} ${CMAKE_DL_LIBS})

# OpenCL needs only its headers here: the loader is opened at run time.
find_path(OPENCL_INCLUDE_DIR CL/cl.h)
if(YOKE_OPENCL AND OPENCL_INCLUDE_DIR)
  set(YOKE_WITH_OPENCL ON)
  file(GLOB opencl_sources CONFIGURE_DEPENDS src/hal/opencl/*.c)
  target_sources(yoke_objects PRIVATE ${opencl_sources})
  target_include_directories(yoke_objects SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
  set_source_files_properties(src/hal/inventory.c PROPERTIES COMPILE_DEFINITIONS YOKE_WITH_OPENCL)
else()
  message(STATUS "Building without OpenCL")
endif()
