find_program(DUNNOCK_FLATC flatc REQUIRED NO_CMAKE_FIND_ROOT_PATH)
find_library(DUNNOCK_MINIZIP minizip REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/tflite_generated)
add_custom_command(
  OUTPUT ${generated}/schema_generated.h ${generated}/metadata_generated.h
  COMMAND ${DUNNOCK_FLATC} --cpp --scoped-enums --gen-object-api -o ${generated} schema.fbs
  COMMAND ${DUNNOCK_FLATC} --cpp --scoped-enums -o ${generated} metadata.fbs
  DEPENDS schema.fbs metadata.fbs
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

dunnock_layer(import_tflite
  SOURCES
    ${generated}/schema_generated.h ${generated}/metadata_generated.h
    file.cpp fixed_point.cpp frame.cpp integer_lstm.cpp listing.cpp metadata.cpp nnpackage.cpp packing.cpp reader.cpp tensors.cpp
    variables.cpp weights.cpp zip.cpp
    operators/control.cpp operators/custom_options.cpp operators/detection.cpp operators/elementwise.cpp
    operators/indexing.cpp operators/linear.cpp operators/movement.cpp operators/recurrent.cpp operators/reduce.cpp
    operators/registered.cpp operators/slicing.cpp operators/spatial.cpp operators/table.cpp
  USES ops)
# It fills long tables, in loops that only -O3 vectorises.
set_source_files_properties(fixed_point.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
target_include_directories(dunnock_import_tflite SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(dunnock_import_tflite PRIVATE ${DUNNOCK_MINIZIP})
dunnock_use_headers(dunnock_import_tflite flatbuffers/flatbuffers.h)
dunnock_use_headers(dunnock_import_tflite nlohmann/json.hpp)
# Parsing numbers in the C locale is the only part of FlatBuffers that is not in its headers, and is not needed.
target_compile_definitions(dunnock_import_tflite PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0)
