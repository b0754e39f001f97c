# Compiler settings, and the function that makes one folder of src/ a target.

set(least_GNU 16)
set(least_Clang 22)
if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS "${least_${CMAKE_CXX_COMPILER_ID}}")
  message(FATAL_ERROR "Dunnock needs GCC ${least_GNU}, or Clang ${least_Clang} with that GCC's library. "
    "${CMAKE_CXX_COMPILER} is version ${CMAKE_CXX_COMPILER_VERSION}: name another in CXX, and use a new build folder.")
endif()

set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
# The standard headers take longer to compile than most sources do, so a target's sources share them in batches. Their
# private names must therefore differ.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Quantized results are the same bits everywhere only if the compiler never fuses a multiply with an add by itself.
add_compile_options(-ffp-contract=off -fno-math-errno -ffunction-sections -fdata-sections)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-psabi $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
add_link_options(LINKER:--gc-sections LINKER:-z,now)  # binding each function on its first call slows the first result

find_package(Threads REQUIRED)

# dunnock_use_headers(TARGET HEADER): a header-only dependency, which serves cross builds too.
function(dunnock_use_headers target header)
  string(MAKE_C_IDENTIFIER "DUNNOCK_INCLUDE_${header}" folder)
  find_path(${folder} ${header} REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  if(NOT ${folder} STREQUAL "/usr/include")
    target_include_directories(${target} SYSTEM PUBLIC ${${folder}})
  endif()
endfunction()

# dunnock_layer(NAME SOURCES ... USES ...): the static library dunnock_NAME, which may use only the layers named.
function(dunnock_layer name)
  cmake_parse_arguments(arg "" "" "SOURCES;USES" ${ARGN})
  add_library(dunnock_${name} STATIC ${arg_SOURCES})
  target_include_directories(dunnock_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  list(TRANSFORM arg_USES PREPEND dunnock_)
  target_link_libraries(dunnock_${name} PUBLIC ${arg_USES})
endfunction()
