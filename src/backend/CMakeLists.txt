dunnock_layer(backend USES ir SOURCES arena.cpp backend.cpp weights.cpp)
