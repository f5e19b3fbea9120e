# The environments that device tests run in, and the functions that cases.cmake calls.
set(YOKE_TEST_CACHE ${PROJECT_BINARY_DIR}/cache CACHE PATH "Where tests keep compiled shaders")

# Each file is named after its Debian package, which a case names when it fails for lack of it.
# CMAKE_PREFIX_PATH picks a newer lavapipe and newer validation than the system's.
find_file(mesa-vulkan-drivers NAMES lvp_icd.${CMAKE_SYSTEM_PROCESSOR}.json lvp_icd.json
          PATH_SUFFIXES share/vulkan/icd.d DOC "lavapipe's manifest")
find_file(mesa-vulkan-drivers/bookworm lvp_icd.${CMAKE_SYSTEM_PROCESSOR}.json
          PATHS /usr/share/vulkan/icd.d NO_DEFAULT_PATH DOC "The system's own lavapipe")
find_file(chromium-common vk_swiftshader_icd.json
          PATHS /usr/lib/chromium DOC "SwiftShader's manifest")
find_file(pocl-opencl-icd pocl.icd PATHS /etc/OpenCL/vendors DOC "PoCL's manifest")
find_file(oclgrind liboclgrind-rt-icd.so PATH_SUFFIXES lib/oclgrind DOC "Oclgrind's driver")
find_path(vulkan-validationlayers VkLayer_khronos_validation.json
          PATH_SUFFIXES share/vulkan/explicit_layer.d DOC "The folder of validation's manifest")

set(checkers ${CMAKE_CURRENT_SOURCE_DIR}/checkers)
set(show_skips ${CMAKE_CURRENT_SOURCE_DIR}/show_skips.sh)

# Debian 12's validation knows only the old way to ask for synchronization checks, and current
# versions warn of it.
set(validation_environment VK_LAYER_SETTINGS_PATH=${checkers})
if(vulkan-validationlayers)
  file(READ ${vulkan-validationlayers}/VkLayer_khronos_validation.json manifest)
  string(REGEX MATCH "\"gpuav_enable\"" validation_is_current "${manifest}")
  if(NOT manifest MATCHES "\"validate_sync\"")
    list(APPEND validation_environment
         VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT)
  endif()
endif()

set(common_environment
    YOKE_TEST_DATA=${CMAKE_CURRENT_SOURCE_DIR}/data
    YOKE_COMMAND=${PROJECT_BINARY_DIR}/yoke
    YOKE_CACHE_DIR=${YOKE_TEST_CACHE}/yoke
    MESA_SHADER_CACHE_DIR=${YOKE_TEST_CACHE}
    POCL_CACHE_DIR=${YOKE_TEST_CACHE}/pocl
    YOKE_PROFILE_DIR=${YOKE_TEST_CACHE}/profile
    XDG_STATE_HOME=${YOKE_TEST_CACHE}/state
    XDG_CACHE_HOME=${YOKE_TEST_CACHE})
if(YOKE_SANITIZE)
  # PoCL's LLVM swaps a thread's signal stack, which ASan would fail to unmap when the thread ends.
  list(APPEND common_environment ASAN_OPTIONS=detect_leaks=1:use_sigaltstack=0
       UBSAN_OPTIONS=print_stacktrace=1
       TSAN_OPTIONS=halt_on_error=1:suppressions=${checkers}/driver_races.txt)
endif()
file(MAKE_DIRECTORY ${YOKE_TEST_CACHE})
set(layer_folder ${CMAKE_CURRENT_BINARY_DIR}/layer)

# variant(NAME NEEDS package... [DISCRETE] [OPENCL] [GPU_ASSISTED] [DEVICES list] [UNDER command]
#         [SET variable=value...])
# A test sees no driver but those that its variant needs.
macro(variant name)
  cmake_parse_arguments(${name} "DISCRETE;OPENCL;GPU_ASSISTED" "DEVICES;UNDER" "NEEDS;SET"
                        DEVICES vulkan:0 ${ARGN})
endmacro()

variant(vulkan NEEDS mesa-vulkan-drivers)
variant(discrete NEEDS mesa-vulkan-drivers DISCRETE)
variant(late_compute NEEDS mesa-vulkan-drivers DISCRETE SET YOKE_LAYER_LATE_COMPUTE=1)
variant(small_buffers NEEDS mesa-vulkan-drivers DISCRETE
        SET YOKE_LAYER_MAX_BINDING=1048576 YOKE_LAYER_MAX_ALLOCATION=1048576)
variant(few_groups NEEDS mesa-vulkan-drivers DISCRETE SET YOKE_LAYER_MAX_GROUPS=7)
# The layer with each driver's queues, with and without imports. `discrete` completes the set.
set(importing YOKE_LAYER_IMPORTS=work YOKE_HOST_IMPORT=on)
variant(discrete_imports NEEDS mesa-vulkan-drivers DISCRETE SET ${importing})
set(queue_variants discrete discrete_imports)
foreach(queues radv anv singles)
  set(families YOKE_LAYER_QUEUES=${queues})
  variant(${queues} NEEDS mesa-vulkan-drivers DISCRETE SET ${families})
  variant(${queues}_imports NEEDS mesa-vulkan-drivers DISCRETE SET ${families} ${importing})
  list(APPEND queue_variants ${queues} ${queues}_imports)
endforeach()
variant(swiftshader NEEDS chromium-common)
variant(opencl NEEDS pocl-opencl-icd OPENCL DEVICES opencl:0)
variant(copy_queue NEEDS pocl-opencl-icd OPENCL DEVICES opencl:0 SET YOKE_OPENCL_COPY_QUEUE=1)
variant(mixed NEEDS mesa-vulkan-drivers chromium-common pocl-opencl-icd OPENCL
        DEVICES vulkan:0,vulkan:1,opencl:0)

# lavapipe 26 crashes in some of the shaders that the layer has rewritten.
variant(gpu_assisted NEEDS mesa-vulkan-drivers/bookworm GPU_ASSISTED SET YOKE_KERNELS=shared
        UNDER ${checkers}/gpu_assisted.sh)

set(oclgrind_environment YOKE_KERNELS=shared OCLGRIND_CHECK_API=1 OCLGRIND_DATA_RACES=1
                         OCLGRIND_MAX_ERRORS=10)
variant(oclgrind NEEDS oclgrind OPENCL DEVICES opencl:0 UNDER ${checkers}/oclgrind.sh
        SET ${oclgrind_environment})
# Oclgrind 21.10 follows uninitialised values through neither optimised nor inlined code.
variant(uninitialized NEEDS oclgrind OPENCL DEVICES opencl:0 UNDER ${checkers}/oclgrind.sh
        SET ${oclgrind_environment} OCLGRIND_UNINITIALIZED=1 "OCLGRIND_BUILD_OPTIONS=-O0 -Dalways_inline="
            YOKE_OPENCL_LIBRARY=${CMAKE_CURRENT_BINARY_DIR}/liboclgrind_loader.so)

# Sets `result` to the variables of a variant, with Khronos validation on top if `validated`.
function(variant_environment variant validated result)
  set(environment ${${variant}_SET} YOKE_DEVICES=${${variant}_DEVICES})
  set(drivers "")
  set(opencl_driver ${checkers}) # a folder without one
  foreach(package IN LISTS ${variant}_NEEDS)
    if(package STREQUAL "pocl-opencl-icd")
      set(opencl_driver ${${package}})
      list(APPEND environment
           LSAN_OPTIONS=print_suppressions=0:suppressions=${checkers}/pocl_leaks.txt)
    elseif(package STREQUAL "oclgrind")
      set(opencl_driver ${${package}})
      # The cache's key lacks Oclgrind's options, and a cached kernel's reports lack its source.
      list(APPEND environment YOKE_CACHE_DIR=/dev/null)
    else()
      list(APPEND drivers ${${package}})
    endif()
  endforeach()
  list(APPEND environment OCL_ICD_VENDORS=${opencl_driver})
  if(NOT drivers STREQUAL "") # a missing one counts, so that its cases exist and fail
    list(JOIN drivers ":" drivers)
    list(APPEND environment VK_DRIVER_FILES=${drivers})
  endif()

  # Some loaders order layers by name and some by folder, so both lists start at the top.
  set(layers "")
  set(folders "")
  if(validated OR ${variant}_GPU_ASSISTED)
    list(APPEND layers VK_LAYER_KHRONOS_validation)
    list(APPEND folders ${vulkan-validationlayers})
  endif()
  if(validated)
    list(APPEND environment ${validation_environment})
  elseif(${variant}_GPU_ASSISTED)
    list(APPEND environment VK_LAYER_SETTINGS_PATH=${checkers}/gpu_assisted)
  endif()
  if(${variant}_DISCRETE)
    list(APPEND layers VK_LAYER_YOKE_discrete)
    list(APPEND folders ${layer_folder})
  endif()
  if(layers)
    list(JOIN layers ":" layers)
    list(JOIN folders ":" folders)
    list(APPEND environment VK_INSTANCE_LAYERS=${layers} VK_LAYER_PATH=${folders})
  endif()
  set(${result} ${environment} PARENT_SCOPE)
endfunction()

function(add_case case)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "COMMAND;NEEDS;LABELS;SET")
  foreach(package IN LISTS given_NEEDS)
    if(NOT ${package})
      set(given_COMMAND sh -c "echo 'Install ${package} and run cmake again.' && false")
    endif()
  endforeach()
  add_test(NAME ${case} COMMAND ${given_COMMAND} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  list(PREPEND given_SET ${common_environment})
  set_tests_properties(${case} PROPERTIES ENVIRONMENT "${given_SET}" LABELS "${given_LABELS}"
                                          TIMEOUT 900 SKIP_RETURN_CODE 77)
endfunction()

# Adds NAME.VARIANT and, on a Vulkan driver, NAME.VARIANT.validated, which run the command in the
# further arguments. Reads its caller's flags.
function(add_variant name variant length)
  if(NOT ${variant}_NEEDS)
    message(FATAL_ERROR "${name}: tests/variants.cmake has no variant `${variant}`")
  endif()
  if((${variant}_OPENCL AND NOT YOKE_WITH_OPENCL) OR
     (${variant}_GPU_ASSISTED AND NOT validation_is_current))
    return()
  endif()
  set(command ${${variant}_UNDER} ${ARGN})
  variant_environment(${variant} TRUE environment)
  set(twin "")
  if(environment MATCHES VK_DRIVER_FILES AND NOT given_NEVER_VALIDATED AND
     NOT ${variant}_GPU_ASSISTED)
    set(twin twinned)
    add_case(${name}.${variant}.validated COMMAND ${command} SET ${environment}
             NEEDS ${${variant}_NEEDS} vulkan-validationlayers LABELS validated long)
  endif()
  if(NOT given_ONLY_VALIDATED)
    variant_environment(${variant} FALSE environment)
    add_case(${name}.${variant} COMMAND ${command} SET ${environment}
             NEEDS ${${variant}_NEEDS} LABELS ${variant} ${length} ${twin})
  endif()
endfunction()

# A program that opens no device.
function(host_test program)
  set_property(DIRECTORY APPEND PROPERTY registered test_${program})
  add_case(${program} COMMAND ${show_skips} $<TARGET_FILE:test_${program}> LABELS host)
endfunction()

# device_test(PROGRAM variant... [LONG variant...] [MANUAL variant...]
#             [NEVER_VALIDATED|ONLY_VALIDATED] [ONLY_SANITIZED sanitizers])
# A program with the variant `vulkan` must pass on any device: scripts/gpu-report runs it on GPUs.
function(device_test program)
  cmake_parse_arguments(PARSE_ARGV 1 given "NEVER_VALIDATED;ONLY_VALIDATED" "ONLY_SANITIZED"
                        "LONG;MANUAL")
  set_property(DIRECTORY APPEND PROPERTY registered test_${program})
  if(given_ONLY_SANITIZED AND NOT YOKE_SANITIZE STREQUAL given_ONLY_SANITIZED)
    return()
  endif()
  set(command ${show_skips} $<TARGET_FILE:test_${program}>)
  if("vulkan" IN_LIST given_UNPARSED_ARGUMENTS OR "vulkan" IN_LIST given_LONG)
    set_property(DIRECTORY APPEND_STRING PROPERTY portable "test_${program}\n")
  endif()
  foreach(variant IN LISTS given_UNPARSED_ARGUMENTS)
    add_variant(${program} ${variant} "" ${command})
  endforeach()
  foreach(variant IN LISTS given_LONG)
    add_variant(${program} ${variant} long ${command})
  endforeach()
  set(given_NEVER_VALIDATED TRUE)
  foreach(variant IN LISTS given_MANUAL)
    add_variant(${program} ${variant} manual ${command})
  endforeach()
endfunction()

# check_test(VARIANT [ONLY_VALIDATED] [NAME name] ARGUMENT...) adds the long case yoke_check.VARIANT.
function(check_test variant)
  cmake_parse_arguments(PARSE_ARGV 1 given "ONLY_VALIDATED" "NAME" "")
  list(PREPEND given_NAME yoke_check)
  list(JOIN given_NAME _ name)
  add_variant(${name} ${variant} long $<TARGET_FILE:yoke> check ${given_UNPARSED_ARGUMENTS})
endfunction()

# queues_test(PROGRAM [NEVER_VALIDATED]) adds the manual case
# queues.PROGRAM.VARIANT, under validation, for each of `queue_variants`.
function(queues_test program)
  cmake_parse_arguments(PARSE_ARGV 1 given NEVER_VALIDATED "" "")
  set(validated TRUE)
  set(needs mesa-vulkan-drivers vulkan-validationlayers)
  # Validation's locks would order the threads, and so hide races from TSan.
  if(given_NEVER_VALIDATED OR YOKE_SANITIZE STREQUAL thread)
    set(validated FALSE)
    set(needs mesa-vulkan-drivers)
  endif()
  foreach(variant IN LISTS queue_variants)
    variant_environment(${variant} ${validated} environment)
    add_case(queues.${program}.${variant} COMMAND ${show_skips} $<TARGET_FILE:test_${program}>
             SET ${environment} NEEDS ${needs} LABELS manual)
  endforeach()
endfunction()

function(finish_cases)
  get_property(registered DIRECTORY PROPERTY registered)
  foreach(source IN LISTS test_sources)
    get_filename_component(program ${source} NAME_WE)
    if(NOT program IN_LIST registered)
      message(FATAL_ERROR "${source} would never run: add a line to tests/cases.cmake")
    endif()
  endforeach()
  get_property(portable DIRECTORY PROPERTY portable)
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/portable_programs.txt "${portable}")
endfunction()
