# What `cmake --install` copies. The CMake package and the pkg-config files find the rest by relative
# paths, so the whole prefix can be moved.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/yoke)

# A Vulkan SDK or another prefix stays where the build found it.
set_target_properties(yoke yoke_shared PROPERTIES INSTALL_RPATH_USE_LINK_PATH TRUE)
install(TARGETS yoke)
install(TARGETS yoke_shared yoke_static EXPORT yoke INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT yoke NAMESPACE yoke:: FILE yoke-targets.cmake DESTINATION ${package_folder})
install(DIRECTORY include/yoke TYPE INCLUDE PATTERN mpi.h EXCLUDE)
install(FILES docs/yoke.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES README.md CHANGELOG.md TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs TYPE DOC PATTERN yoke.1 EXCLUDE)
install(DIRECTORY examples TYPE DOC
        REGEX "/(CMakeLists\\.txt|ruff\\.toml|__pycache__|\\.[a-z]+_cache)$" EXCLUDE)

write_basic_package_version_file(yoke-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/yoke-config.cmake ${PROJECT_BINARY_DIR}/yoke-config-version.cmake
        DESTINATION ${package_folder})

# install_pkg_config(NAME REQUIRES LIBRARY...), with the libraries that a static link needs.
function(install_pkg_config name requires)
  list(JOIN ARGN " " private_libraries)
  foreach(kind LIBDIR INCLUDEDIR)
    file(RELATIVE_PATH to_${kind} ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_${kind}})
    string(REGEX REPLACE "/$" "" to_${kind} ${to_${kind}})
  endforeach()
  configure_file(cmake/yoke.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

list(TRANSFORM needed_libraries PREPEND -l REGEX "^[^/]" OUTPUT_VARIABLE link_flags)
install_pkg_config(yoke "" ${link_flags})

if(TARGET yoke_mpi)
  set_target_properties(yoke_mpi PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS yoke_mpi EXPORT yoke-mpi)
  install(EXPORT yoke-mpi NAMESPACE yoke:: FILE yoke-mpi-targets.cmake DESTINATION ${package_folder})
  install(FILES include/yoke/mpi.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/yoke)
  install_pkg_config(yoke_mpi "yoke = ${PROJECT_VERSION}")
endif()
