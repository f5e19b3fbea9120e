# VK_LAYER_YOKE_discrete, which layer.h describes. It needs the Vulkan headers but not the loader.
file(GLOB layer_sources CONFIGURE_DEPENDS *.c)
add_library(yoke_discrete_layer MODULE ${layer_sources})
set_target_properties(yoke_discrete_layer PROPERTIES C_VISIBILITY_PRESET hidden)
target_compile_definitions(yoke_discrete_layer PRIVATE VK_NO_PROTOTYPES)
target_link_libraries(yoke_discrete_layer PRIVATE driver_support fault_injector Vulkan::Headers
                                                  Threads::Threads)
# The ledger points at the names of calls, and the loader unloads a layer with its last instance.
target_link_options(yoke_discrete_layer PRIVATE LINKER:-z,nodelete)

configure_file(manifest.json VkLayer_yoke_discrete.json COPYONLY)
add_dependencies(test_support yoke_discrete_layer)
