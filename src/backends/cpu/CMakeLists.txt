dunnock_layer(cpu USES backend kernels rewrite SOURCES
  bands.cpp cpu.cpp epilogue.cpp lower_attention.cpp lower_elementwise.cpp lower_others.cpp lower_products.cpp
  lowering.cpp overflow.cpp prepare.cpp widen.cpp
  program.cpp schedule.cpp)
