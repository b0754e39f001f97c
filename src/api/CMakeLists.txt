dunnock_layer(api
  USES runtime reference cpu opencl plugin import_onnx import_tflite
  SOURCES
    backends.cpp builder.cpp builder_recording.cpp builder_spatial.cpp c_api.cpp conversion.cpp extend.cpp
    formats.cpp gemm.cpp plugins.cpp
    gemm_graph.cpp gemm_shapes.cpp report.cpp
    session.cpp stream.cpp)
dunnock_use_headers(dunnock_api nlohmann/json.hpp)
set_source_files_properties(backends.cpp c_api.cpp PROPERTIES COMPILE_DEFINITIONS DUNNOCK_VERSION="${PROJECT_VERSION}")

# The library that programs link. Nothing refers to the public functions here, so their layers go in whole.
add_library(dunnock SHARED $<TARGET_OBJECTS:dunnock_api> $<TARGET_OBJECTS:dunnock_base>)
add_library(dunnock::dunnock ALIAS dunnock)
target_link_libraries(dunnock PRIVATE dunnock_api)
target_include_directories(dunnock PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(dunnock PUBLIC cxx_std_23)
# Its worker threads outlive every session, so it must never be unloaded.
target_link_options(dunnock PRIVATE -Wl,--exclude-libs,ALL -Wl,-z,nodelete)

# The C functions keep their symbol version, so C programs go on working. The C++ names get a new one with each minor
# release, so the loader refuses a program that was built for another. Nothing else is exported.
set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
file(CONFIGURE OUTPUT ${exports} @ONLY CONTENT [[
DUNNOCK_C { global: dunnock_*; };
DUNNOCK_@PROJECT_VERSION_MAJOR@.@PROJECT_VERSION_MINOR@ { global: _ZN7dunnock*; _ZNK7dunnock*; _ZT[ISV]N7dunnock*; local: *; };
]])
target_link_options(dunnock PRIVATE -Wl,--version-script=${exports})
set_target_properties(dunnock PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports})
