# Oclgrind's own programs, and the runs of `yoke check` on each driver and under each checker.
if(YOKE_WITH_OPENCL AND OPENCL_LOADER)
  add_library(oclgrind_loader MODULE ${checkers}/oclgrind_loader.c)
  target_link_libraries(oclgrind_loader PRIVATE ${OPENCL_LOADER})
  add_executable(test_oclgrind ${checkers}/test_oclgrind.c)
  target_link_libraries(test_oclgrind PRIVATE test_support)
  add_dependencies(test_oclgrind oclgrind_loader)
  foreach(target oclgrind_loader test_oclgrind)
    target_include_directories(${target} SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
  endforeach()
  device_test(oclgrind LONG oclgrind uninitialized)
endif()

set(small !*.large)
set(gpu_variants !*.register !*.plain)

# Compiling kernels is most of the time, so only Debian's lavapipe runs everything.
if(validation_is_current)
  check_test(vulkan ONLY_VALIDATED --devices vulkan:0,vulkan:0 ${small} !products !attention
             !training.mlp.*f16 !training.mlp.tiled)
  check_test(vulkan ONLY_VALIDATED NAME products products.*.matrix-f16 products.matmul.odd.shared
             attention.*.masked.matrix-f16 storage.*.matrix-turned ${small})
else()
  check_test(few_groups ONLY_VALIDATED --devices vulkan:0,vulkan:0)
endif()
check_test(mixed ONLY_VALIDATED exchange training.mlp.f32)
check_test(swiftshader ONLY_VALIDATED ${small} !*.plain !products !attention !storage !training)
check_test(swiftshader ONLY_VALIDATED NAME products products.matmul.odd.shared products.convolve.3x3.shared)
check_test(opencl *.vectors.register norms.*.vectors.f32 elementwise.gelu.vectors reductions.softmax.f32
           pictures.max_pool.2x2.register optimizers.adamw.vectors storage.nf4.odd.f32)
# A rewritten kernel takes seconds to compile.
check_test(gpu_assisted elementwise.multiply.*shared reductions.sum.*.shared indexing.gather.shared
           pictures.*.shared optimizers.adamw products.matmul.odd.shared products.convolve.3x3.shared
           ${small})

# Oclgrind takes one device at a time, since its contexts share variables without a lock. Without
# optimisation it is several times slower, and crashes on vectors of f16; with it, it lacks some of
# LLVM's intrinsics, such as the random numbers' rotation.
check_test(uninitialized ${small} ${gpu_variants} !*.f16 !*.parts !norms.*.vectors !products
           !attention !optimizers !storage !training)
check_test(uninitialized NAME products products.matmul.odd.shared products.convolve.3x3.shared
           attention.*.masked.shared)
check_test(oclgrind *.f16 *.parts.shared products.*.shared products.*.bf16 attention.*.causal.shared
           ${small} !training !attention.*.f16 !products.*.parts.*f16)

# They take longest, so they start first.
get_property(checks DIRECTORY PROPERTY TESTS)
list(FILTER checks INCLUDE REGEX ^yoke_check)
set_tests_properties(${checks} PROPERTIES COST 1000)
