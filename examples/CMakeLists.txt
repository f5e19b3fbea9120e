# Each C file here is a program, and so is the folder large_classifier. They need only the public
# API, and are built in build/examples.
add_library(example_support STATIC example.c)
target_include_directories(example_support PUBLIC .)
target_link_libraries(example_support PUBLIC yoke::yoke m)

file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/example\\.c$")
foreach(source IN LISTS sources)
  get_filename_component(program ${source} NAME_WE)
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE example_support)
endforeach()
target_link_libraries(autoencoder PRIVATE PNG::PNG)
target_link_libraries(embedded PRIVATE Threads::Threads)

add_executable(large_classifier large_classifier/main.c large_classifier/backbone.c
                                large_classifier/classifier.c)
target_link_libraries(large_classifier PRIVATE example_support)
