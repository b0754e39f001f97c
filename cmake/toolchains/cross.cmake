# The compiler for `triple` that tools/cross_compiler unpacks, with the libraries that tools/sysroot does, and qemu to
# run the tests. QEMU_CPU in the environment picks the core that it emulates.

cmake_path(SET unpacked NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../build)
set(compiler ${unpacked}/compilers/${triple}/usr)
set(sysroot ${unpacked}/sysroot/${triple})

set(CMAKE_SYSTEM_NAME Linux)
if(NOT CMAKE_CXX_COMPILER)
  set(CMAKE_C_COMPILER ${compiler}/bin/${triple}-gcc-16)
  set(CMAKE_CXX_COMPILER ${compiler}/bin/${triple}-g++-16)
endif()
foreach(language C CXX) # for Clang
  set(CMAKE_${language}_COMPILER_TARGET ${triple})
  set(CMAKE_${language}_COMPILER_EXTERNAL_TOOLCHAIN ${compiler})
endforeach()
set(CMAKE_LIBRARY_ARCHITECTURE ${triple})
set(CMAKE_CROSSCOMPILING_EMULATOR ${emulator} -L ${compiler}/${triple})

set(CMAKE_FIND_ROOT_PATH ${sysroot} ${compiler}/${triple})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${sysroot})
set(ENV{PKG_CONFIG_LIBDIR} ${sysroot}/usr/lib/${triple}/pkgconfig)

# The old kind of run path reaches the libraries' own dependencies too, for the linker and under qemu.
set(CMAKE_BUILD_RPATH ${sysroot}/usr/lib/${triple})
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-Wl,--disable-new-dtags -Wl,-rpath-link,${sysroot}/usr/lib/${triple}")
endforeach()
