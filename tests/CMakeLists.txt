# Cross and sanitized builds need GoogleTest built as they are, so every build makes it from the system's sources.
find_path(DUNNOCK_GOOGLETEST googletest/src/gtest-all.cc PATHS /usr/src/googletest REQUIRED NO_CMAKE_FIND_ROOT_PATH)
add_library(gtest STATIC ${DUNNOCK_GOOGLETEST}/googletest/src/gtest-all.cc ${DUNNOCK_GOOGLETEST}/googletest/src/gtest_main.cc)
target_include_directories(gtest SYSTEM PUBLIC ${DUNNOCK_GOOGLETEST}/googletest/include PRIVATE ${DUNNOCK_GOOGLETEST}/googletest)
target_compile_options(gtest PRIVATE -O0 -w)
target_link_libraries(gtest PUBLIC Threads::Threads)

# The tests' own code does little of the work, and compiles in half the time like this.
add_compile_options(-O0)

add_library(test_support STATIC backends/operator_table.cpp backends/random_graphs.cpp support/harness.cpp support/sketch.cpp)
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

dunnock_test(test_api USES dunnock SOURCES api/builder_test.cpp api/c_api_test.cpp api/gemm_test.cpp api/report_test.cpp)
dunnock_use_headers(test_api nlohmann/json.hpp)
dunnock_test(test_operators LABEL kernels USES test_support SOURCES backends/operators_test.cpp)
dunnock_test(test_graphs LABEL kernels USES test_support SOURCES backends/random_graphs_test.cpp)
dunnock_test(test_routines LABEL kernels USES test_support SOURCES backends/routines_test.cpp)
dunnock_test(test_optimizer USES test_support SOURCES
  backends/arena_test.cpp backends/cores_test.cpp backends/views_test.cpp rewrite/rules_test.cpp)
dunnock_test(test_core LABEL safety USES test_support dunnock_api SOURCES
  base/digest_test.cpp base/numbers_test.cpp base/thread_pool_test.cpp ir/graph_test.cpp runtime/safety_test.cpp
  runtime/session_test.cpp support/allocations.cpp)
target_compile_definitions(test_core PRIVATE $<$<CONFIG:Sanitize>:DUNNOCK_SANITIZED>)
add_custom_target(kernel_tests DEPENDS test_operators test_graphs test_routines)

# A weak symbol in a level's objects is one that the linker might hand to a processor that cannot run it.
if(CMAKE_BUILD_TYPE STREQUAL Release)
  get_property(objects GLOBAL PROPERTY DUNNOCK_LEVEL_OBJECTS)
  add_test(NAME levels_share_no_code COMMAND ${CMAKE_NM} --defined-only ${objects} COMMAND_EXPAND_LISTS)
  set_tests_properties(levels_share_no_code PROPERTIES PASS_REGULAR_EXPRESSION "add_products" FAIL_REGULAR_EXPRESSION " W ")
endif()

if(DUNNOCK_BUILD_FUZZERS)
  add_subdirectory(fuzz)
endif()

# These need an OpenCL device, which a cross build has none of.
if(NOT CMAKE_CROSSCOMPILING)
  dunnock_test(test_opencl LABEL opencl USES test_support dunnock_opencl SOURCES
    backends/opencl/operators_test.cpp backends/opencl/setups.cpp backends/opencl/variants_test.cpp)
  target_compile_definitions(test_opencl PRIVATE DUNNOCK_TEST_CACHE="${CMAKE_CURRENT_BINARY_DIR}/opencl-cache")
  # PoCL's compiler leaks, so leaks are looked for in a second run, which finds every kernel already built.
  if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=address")
    add_test(NAME build_opencl_kernels COMMAND test_opencl --gtest_brief=1)
    set_tests_properties(build_opencl_kernels PROPERTIES ENVIRONMENT LSAN_OPTIONS=detect_leaks=0 FIXTURES_SETUP built_kernels)
    set_tests_properties(test_opencl PROPERTIES FIXTURES_REQUIRED built_kernels)
  endif()
  find_library(DUNNOCK_OPENCL_LOADER OpenCL REQUIRED)
  add_library(mali MODULE support/mock_mali.cpp)
  target_link_libraries(mali PRIVATE -Wl,--no-as-needed ${DUNNOCK_OPENCL_LOADER} ${CMAKE_DL_LIBS})
  set_target_properties(mali PROPERTIES LIBRARY_OUTPUT_DIRECTORY mock CXX_VISIBILITY_PRESET default)
endif()
