dunnock_layer(kernels USES base SOURCES
  attention.cpp byte_map.cpp conv.cpp depthwise.cpp levels.cpp map.cpp map_program.cpp mixed.cpp movement.cpp
  operator.cpp ordering.cpp packing.cpp plane.cpp reduction.cpp sampling.cpp space.cpp stager.cpp unpacked.cpp
  winograd.cpp winograd_packing.cpp)
# These have plain loops over whole tensors, which only -O3 vectorises.
set_source_files_properties(map.cpp mixed.cpp movement.cpp ordering.cpp packing.cpp plane.cpp reduction.cpp
  winograd_packing.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

# dunnock_level(NAME SOURCES ... FLAGS ...): the files of vector/, compiled for one instruction-set level.
function(dunnock_level name)
  cmake_parse_arguments(arg "" "" "SOURCES;FLAGS" ${ARGN})
  add_library(dunnock_${name} OBJECT ${arg_SOURCES})
  # What a kernel inlines must not depend on its neighbours.
  set_target_properties(dunnock_${name} PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(dunnock_${name} PRIVATE dunnock_base)
  dunnock_use_headers(dunnock_${name} hwy/highway.h)
  # Kernels read memory as whatever type suits them, and are only worth having when they are optimized.
  target_compile_options(dunnock_${name} PRIVATE $<IF:$<CONFIG:Sanitize>,-O1,-O2> -fno-strict-aliasing $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized> ${arg_FLAGS})
  if(DUNNOCK_BUILD_FUZZERS)
    # Counting a kernel's branches tells a fuzzer nothing. A bad pointer is caught where it is used.
    target_compile_options(dunnock_${name} PRIVATE -fno-sanitize=fuzzer-no-link,null,pointer-overflow,object-size)
  endif()
  target_compile_definitions(dunnock_${name} PRIVATE DUNNOCK_LEVEL=${name} HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES)
  target_sources(dunnock_kernels PRIVATE $<TARGET_OBJECTS:dunnock_${name}>)
  set_property(GLOBAL APPEND PROPERTY DUNNOCK_LEVEL_OBJECTS $<TARGET_OBJECTS:dunnock_${name}>)
endfunction()

set(whole
  vector/copies.cpp vector/functions.cpp vector/map.cpp vector/orders.cpp vector/others.cpp vector/products.cpp
  vector/reductions.cpp vector/windows.cpp)
# These compute several long chains at once. GCC only interleaves them, for the processor to overlap, if it is asked to.
set_source_files_properties(vector/functions.cpp vector/reductions.cpp
  PROPERTIES COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
# Under a sanitizer, Highway's lookup of lanes would assert through its library, which is not linked.
set_source_files_properties(vector/windows.cpp PROPERTIES COMPILE_DEFINITIONS HWY_IS_DEBUG_BUILD=0)
set(extension vector/products.cpp)
# On Arm, GCC's first scheduling pass moves loads so far ahead that full tiles spill.
set(in_order $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
# GCC 16.2 gets a sum wrong when it vectorises a loop that adds two 16-bit products to it in each turn.
dunnock_level(portable SOURCES ${whole}
  FLAGS -DHWY_BASELINE_TARGETS=HWY_SCALAR $<$<CXX_COMPILER_ID:GNU>:-fno-tree-loop-vectorize>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  dunnock_level(avx2 SOURCES ${whole} FLAGS ${avx2})
  if(CMAKE_BUILD_TYPE STREQUAL Sanitize)
    # The other levels are the same templates, and each takes a minute to compile with a sanitizer.
    set_source_files_properties(levels.cpp PROPERTIES COMPILE_OPTIONS "-DDUNNOCK_UP_TO_AVX2;-Wno-unused-function")
  else()
    dunnock_level(avxvnni SOURCES ${extension} FLAGS ${avx2} -mavxvnni)
    dunnock_level(avx512 SOURCES ${whole} FLAGS ${avx512})
    dunnock_level(avx512vnni SOURCES ${extension} FLAGS ${avx512} -mavx512vnni)
    dunnock_level(avx512vbmi SOURCES vector/vbmi.cpp FLAGS ${avx512} -mavx512vbmi)
    dunnock_level(amx SOURCES vector/amx.cpp FLAGS ${avx512} -mavx512vnni -mamx-tile -mamx-int8)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Highway marks its functions as needing the crypto extension. The kernels use none of it.
  dunnock_level(neon SOURCES ${whole} FLAGS -march=armv8-a+crypto -mtune=cortex-a53 ${in_order})
  dunnock_level(neondot SOURCES ${extension} vector/fp16.cpp
    FLAGS -march=armv8.2-a+crypto+dotprod+fp16 -mtune=cortex-a55 ${in_order})
  dunnock_level(i8mm SOURCES vector/i8mm.cpp FLAGS -march=armv8.2-a+crypto+dotprod+i8mm ${in_order})
  add_custom_target(arm_levels DEPENDS dunnock_neon dunnock_neondot dunnock_i8mm)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^arm")
  dunnock_level(neon SOURCES ${whole} FLAGS -march=armv7-a -mfpu=neon-vfpv4 -mfp16-format=ieee ${in_order})
endif()
