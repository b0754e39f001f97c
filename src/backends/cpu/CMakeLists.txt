dunnock_layer(cpu USES backend kernels rewrite SOURCES
  bands.cpp cpu.cpp epilogue.cpp lower_attention.cpp lower_elementwise.cpp lower_others.cpp lower_products.cpp
  lowering.cpp mixed.cpp overflow.cpp pack.cpp prepare.cpp wide_sums.cpp widen.cpp
  program.cpp schedule.cpp survey.cpp team.cpp)
# This one has the loop of every run.
set_source_files_properties(program.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
