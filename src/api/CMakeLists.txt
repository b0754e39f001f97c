dunnock_layer(api
  USES runtime reference cpu import_onnx import_tflite
  SOURCES
    backends.cpp builder.cpp builder_recording.cpp builder_spatial.cpp conversion.cpp formats.cpp gemm.cpp
    gemm_graph.cpp gemm_shapes.cpp report.cpp
    session.cpp stream.cpp)
dunnock_use_headers(dunnock_api nlohmann/json.hpp)
set_source_files_properties(backends.cpp PROPERTIES COMPILE_DEFINITIONS DUNNOCK_VERSION="${PROJECT_VERSION}")

# The library that programs link. Nothing refers to the public functions here, so their layers go in whole.
add_library(dunnock SHARED $<TARGET_OBJECTS:dunnock_api> $<TARGET_OBJECTS:dunnock_base>)
add_library(dunnock::dunnock ALIAS dunnock)
target_link_libraries(dunnock PRIVATE dunnock_api)
target_include_directories(dunnock PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(dunnock PUBLIC cxx_std_20)
# Its worker threads outlive every session, so it must never be unloaded.
target_link_options(dunnock PRIVATE -Wl,--exclude-libs,ALL -Wl,-z,nodelete)
set_target_properties(dunnock PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
