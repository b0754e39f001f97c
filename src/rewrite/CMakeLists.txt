dunnock_layer(rewrite USES ops SOURCES
  activations.cpp algebra.cpp blocks.cpp composites.cpp driver.cpp movement.cpp optimize.cpp padding.cpp products.cpp
  quantization.cpp retype.cpp transposes.cpp)
