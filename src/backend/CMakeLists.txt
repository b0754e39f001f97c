dunnock_layer(backend USES ir SOURCES arena.cpp backend.cpp fusion.cpp layout.cpp report.cpp tables.cpp weights.cpp)
