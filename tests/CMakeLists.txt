# Cross and sanitized builds need GoogleTest built as they are, so every build makes it from the system's sources.
find_path(DUNNOCK_GOOGLETEST googletest/src/gtest-all.cc PATHS /usr/src/googletest REQUIRED NO_CMAKE_FIND_ROOT_PATH)
add_library(gtest STATIC ${DUNNOCK_GOOGLETEST}/googletest/src/gtest-all.cc ${DUNNOCK_GOOGLETEST}/googletest/src/gtest_main.cc)
target_include_directories(gtest SYSTEM PUBLIC ${DUNNOCK_GOOGLETEST}/googletest/include PRIVATE ${DUNNOCK_GOOGLETEST}/googletest)
target_compile_options(gtest PRIVATE -O0 -w)
target_link_libraries(gtest PUBLIC Threads::Threads)

# The tests' own code does little of the work, and compiles in half the time like this.
add_compile_options(-O0)

add_library(test_support STATIC support/harness.cpp support/sketch.cpp)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC gtest dunnock_runtime dunnock_reference dunnock_cpu)

# dunnock_test(NAME SOURCES ... [USES ...] [LABEL ...])
function(dunnock_test name)
  cmake_parse_arguments(arg "" "LABEL" "SOURCES;USES" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE gtest ${arg_USES})
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABEL}")
endfunction()

dunnock_test(test_api USES dunnock SOURCES api/builder_test.cpp api/report_test.cpp)
dunnock_use_headers(test_api nlohmann/json.hpp)
dunnock_test(test_operators LABEL kernels USES test_support SOURCES backends/operators_test.cpp)
dunnock_test(test_graphs LABEL kernels USES test_support SOURCES backends/random_graphs_test.cpp)
add_custom_target(kernel_tests DEPENDS test_operators test_graphs)
