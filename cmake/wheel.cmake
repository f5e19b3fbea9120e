# What scikit-build-core puts into the wheel, beside python/yoke. A wheel cannot hold symbolic links,
# so the library has no version in its name.
set_property(TARGET yoke_shared PROPERTY VERSION)
set_property(TARGET yoke_shared PROPERTY SOVERSION)
set_target_properties(yoke yoke_shared PROPERTIES INSTALL_RPATH_USE_LINK_PATH TRUE)
install(TARGETS yoke_shared LIBRARY DESTINATION yoke/lib)
install(TARGETS yoke RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
