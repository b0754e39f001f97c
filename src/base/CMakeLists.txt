dunnock_layer(base SOURCES
  blob.cpp cores.cpp digest.cpp function.cpp locks.cpp numbers.cpp outline.cpp pages.cpp portable_math.cpp spelling.cpp
  strided.cpp tensor.cpp text.cpp thread_pool.cpp watch.cpp window.cpp)
dunnock_use_headers(dunnock_base xxhash.h)
target_link_libraries(dunnock_base PUBLIC Threads::Threads)
# See locks.cpp.
target_link_options(dunnock_base INTERFACE LINKER:--wrap=__cxa_guard_acquire,--wrap=__cxa_guard_release,--wrap=__cxa_guard_abort)
# Weights are converted and folded by these loops, which only -O3 vectorises.
set_source_files_properties(function.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
