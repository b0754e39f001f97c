# A project of its own, for an installed Dunnock:  cmake -B build && cmake --build build
cmake_minimum_required(VERSION 4.4)
project(dunnock_examples C CXX)
set(CMAKE_C_STANDARD 23)

find_package(dunnock 0.1 REQUIRED)

# The two classifiers read their photo with stb_image, which is libstb-dev on Debian.
add_library(photo STATIC photo.c)
target_link_libraries(photo PUBLIC m)

add_executable(classify_c classify.c)
target_link_libraries(classify_c PRIVATE dunnock::dunnock photo)

add_executable(classify_cpp classify.cpp)
target_link_libraries(classify_cpp PRIVATE dunnock::dunnock photo)

add_executable(custom_operator custom_operator.cpp)
target_link_libraries(custom_operator PRIVATE dunnock::dunnock)

# A plug-in needs the headers, and does not link the library.
add_library(toy_backend MODULE toy_backend.c)
target_link_libraries(toy_backend PRIVATE dunnock::plugin)
