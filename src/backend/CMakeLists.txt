dunnock_layer(backend USES ir SOURCES arena.cpp backend.cpp fusion.cpp layout.cpp weights.cpp)
