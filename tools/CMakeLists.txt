add_executable(list_operators list_operators.cpp)
target_link_libraries(list_operators PRIVATE dunnock_import_onnx dunnock_import_tflite)
add_test(NAME docs.operators_are_up_to_date COMMAND list_operators ${PROJECT_SOURCE_DIR}/docs/operators.md)
