dunnock_layer(ops USES ir SOURCES
  attention.cpp
  channels.cpp
  composite.cpp
  control.cpp
  custom.cpp
  indexing.cpp
  math.cpp
  movement.cpp
  norms.cpp
  ordering.cpp
  packed.cpp
  recurrent.cpp
  spatial.cpp)
