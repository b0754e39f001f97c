dunnock_layer(reference USES backend SOURCES reference.cpp)
