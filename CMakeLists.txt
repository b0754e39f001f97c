cmake_minimum_required(VERSION 3.22)
project(dunnock VERSION 0.1.0 LANGUAGES C CXX)

option(DUNNOCK_BUILD_TESTS "Build the tests" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/Layers.cmake)

add_subdirectory(src)
if(DUNNOCK_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
