# What `cmake --install` and `pip install` put in place.

if(SKBUILD)
  install(TARGETS dunnock_python DESTINATION dunnock)
  install(TARGETS dunnock_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
  return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS dunnock EXPORT dunnock INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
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
