add_subdirectory(base)
add_subdirectory(ir)
add_subdirectory(ops)
add_subdirectory(import/tflite)
