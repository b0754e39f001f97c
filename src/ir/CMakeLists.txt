dunnock_layer(ir USES base SOURCES
  constant.cpp graph.cpp infer.cpp primitives.cpp quantized.cpp type.cpp
  eval/algorithms.cpp eval/arithmetic.cpp eval/evaluate.cpp eval/indexing.cpp eval/movement.cpp eval/numbers.cpp
  eval/structured.cpp)
# Weights are converted and summed by these loops, which only -O3 vectorises.
set_source_files_properties(eval/arithmetic.cpp eval/numbers.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
