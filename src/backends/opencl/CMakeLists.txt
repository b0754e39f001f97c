# Each kernel's text becomes a constant of its name, without the comments, which every build would have to hash.
set(kernels attention chain common functions gather gemm map pack products reduce resize rows scan select window)
set(declared "#pragma once\n#include <string_view>\nnamespace dunnock::opencl::cl {\n")
set(defined "#include \"opencl_sources.hpp\"\nnamespace dunnock::opencl::cl {\n")
foreach(name ${kernels})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernels/${name}.cl)
  file(READ kernels/${name}.cl source)
  string(REGEX REPLACE " *//[^\n]*" "" source "${source}")
  string(APPEND declared "extern const std::string_view ${name};\n")
  string(APPEND defined "const std::string_view ${name} = R\"cl(${source})cl\";\n")
endforeach()
file(CONFIGURE OUTPUT opencl_sources.hpp CONTENT "@declared@}\n" @ONLY)
file(CONFIGURE OUTPUT opencl_sources.cpp CONTENT "@defined@}\n" @ONLY)

dunnock_layer(opencl USES backend rewrite SOURCES
  cache.cpp compiler.cpp device.cpp driver.cpp elements.cpp gemm_tilings.cpp kernel.cpp lower_attention.cpp
  lower_maps.cpp lower_products.cpp lower_reductions.cpp lower_selections.cpp lower_windows.cpp lowering.cpp
  opencl.cpp output_stage.cpp packing.cpp precision.cpp prepare.cpp program.cpp sequence.cpp tiling.cpp
  tuner.cpp weights.cpp ${CMAKE_CURRENT_BINARY_DIR}/opencl_sources.cpp)
target_include_directories(dunnock_opencl PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
dunnock_use_headers(dunnock_opencl CL/cl.h)
# The driver is only looked for when somebody asks for this backend.
target_link_libraries(dunnock_opencl PUBLIC ${CMAKE_DL_LIBS})
