dunnock_layer(plugin USES backend SOURCES description.cpp library.cpp plugin.cpp)
target_link_libraries(dunnock_plugin PRIVATE ${CMAKE_DL_LIBS})
