dunnock_layer(runtime USES backend rewrite SOURCES executable.cpp loop.cpp partition.cpp plan.cpp tracer.cpp)
