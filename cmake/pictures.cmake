# The libraries that decode pictures: as the target `yoke_pictures`, and as files in
# `picture_libraries`.
find_package(JPEG REQUIRED)
find_package(PNG 1.6.31 REQUIRED)
find_package(GIF 5.1 REQUIRED)
pkg_check_modules(LIBTIFF REQUIRED IMPORTED_TARGET libtiff-4>=4.5)
pkg_check_modules(WEBP REQUIRED IMPORTED_TARGET libwebpdemux libwebp)

# conda-forge's Netpbm has its library only under the versioned name.
find_path(NETPBM_INCLUDE_DIR netpbm/pam.h REQUIRED)
find_library(NETPBM_LIBRARY NAMES netpbm libnetpbm.so.11 NAMES_PER_DIR REQUIRED)

# stb_image is a header, of which only the decoder of BMP files is compiled.
find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb REQUIRED)

add_library(yoke_pictures INTERFACE)
target_include_directories(yoke_pictures SYSTEM INTERFACE ${NETPBM_INCLUDE_DIR} ${STB_INCLUDE_DIR})
target_link_libraries(yoke_pictures INTERFACE JPEG::JPEG PNG::PNG GIF::GIF PkgConfig::LIBTIFF
                                              PkgConfig::WEBP ${NETPBM_LIBRARY})
set(picture_libraries ${LIBTIFF_LINK_LIBRARIES} ${WEBP_LINK_LIBRARIES} ${GIF_LIBRARY}
                      ${NETPBM_LIBRARY} ${JPEG_LIBRARY_RELEASE} ${PNG_LIBRARY_RELEASE})
