# What `cmake --install` and `pip install` put in place.

if(SKBUILD)
  install(TARGETS dunnock_python DESTINATION dunnock)
  install(TARGETS dunnock_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
  return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# What a plug-in builds against: the headers alone.
add_library(dunnock_headers INTERFACE)
set_target_properties(dunnock_headers PROPERTIES EXPORT_NAME plugin)

install(TARGETS dunnock dunnock_headers EXPORT dunnock INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/dunnock TYPE INCLUDE)

if(DUNNOCK_BUILD_CLI)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(dunnock_cli PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
  install(TARGETS dunnock_cli)
endif()

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/dunnock)
install(EXPORT dunnock NAMESPACE dunnock:: FILE dunnock-config.cmake DESTINATION ${config_folder})
write_basic_package_version_file(dunnock-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/dunnock-config-version.cmake DESTINATION ${config_folder})

# Paths are relative to the file, so that `--prefix` may be chosen at install time.
file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT dunnock.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${pcfiledir}/@pkgconfig_to_include@

Name: dunnock
Description: @PROJECT_DESCRIPTION@
Version: @PROJECT_VERSION@
Libs: -L${libdir} -ldunnock
Cflags: -I${includedir}
]])
install(FILES ${PROJECT_BINARY_DIR}/dunnock.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs examples TYPE DOC PATTERN __pycache__ EXCLUDE)

# The Debian package. Its dependencies are spelled out, because dpkg-shlibdeps cannot find a cross build's.
execute_process(COMMAND dpkg-architecture -t${CMAKE_LIBRARY_ARCHITECTURE} -qDEB_HOST_ARCH
  OUTPUT_VARIABLE CPACK_DEBIAN_PACKAGE_ARCHITECTURE OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
execute_process(COMMAND ${CMAKE_C_COMPILER} -x c -E -dM -include features.h /dev/null OUTPUT_VARIABLE macros)
string(REGEX MATCH "__GLIBC_MINOR__ ([0-9]+)" minor "${macros}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.${CMAKE_MATCH_1}), libstdc++6, libminizip1, libexif12, libsndfile1")
# GCC's runtime is needed, but where that GCC is newer than the system it does not come from a package.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libstdc++6 (>= ${least_GNU})")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS opencl-icd)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_PACKAGE_CONTACT "The Dunnock project")
set(CPACK_PACKAGE_DESCRIPTION "The dunnock command, the shared library, and its C and C++ headers.")
set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
include(CPack)
