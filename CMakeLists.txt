cmake_minimum_required(VERSION 4.4)
project(dunnock VERSION 0.1.0 DESCRIPTION "A fast inference engine for TFLite, Circle and ONNX models" LANGUAGES C CXX)

option(DUNNOCK_BUILD_CLI "Build the dunnock command" ${PROJECT_IS_TOP_LEVEL})
option(DUNNOCK_BUILD_PYTHON "Build the Python package, which needs nanobind and NumPy" OFF)
option(DUNNOCK_BUILD_TESTS "Build the tests" OFF)
option(DUNNOCK_BUILD_FUZZERS "With the tests, build the fuzz targets, which need the flags of the asan preset" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/Layers.cmake)

add_subdirectory(src)

# pip decides where a wheel's command and module go, so there each has the library linked in. So is the C++
# runtime, which may be newer than that of the system that the wheel goes to.
if(SKBUILD)
  add_link_options(-static-libstdc++)
  string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " -lgcc") # its arithmetic, while the unwinder stays shared
  set(DUNNOCK_LIBRARY $<TARGET_OBJECTS:dunnock_api> dunnock_api)
else()
  set(DUNNOCK_LIBRARY dunnock)
endif()
if(DUNNOCK_BUILD_CLI)
  add_subdirectory(cli)
endif()
if(DUNNOCK_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(DUNNOCK_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(tools)
endif()

include(cmake/Install.cmake)
