# The Python package. In the build tree, it is importable with PYTHONPATH=<build>/python.

if(CMAKE_CROSSCOMPILING)
  set(CMAKE_CROSSCOMPILING_EMULATOR env) # the interpreter is this machine's
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED NO_CMAKE_FIND_ROOT_PATH)

set(package ${CMAKE_CURRENT_BINARY_DIR}/dunnock)

nanobind_add_module(dunnock_python NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP
  core/arrays.cpp core/builder.cpp core/extend.cpp core/file.cpp core/gemm.cpp core/module.cpp core/session.cpp)
target_link_libraries(dunnock_python PRIVATE ${DUNNOCK_LIBRARY} Python::NumPy)
target_link_options(dunnock_python PRIVATE -Wl,--exclude-libs,ALL)
set_target_properties(dunnock_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/dunnock
  dunnock/*.py dunnock/*.pyi dunnock/py.typed)
foreach(module IN LISTS modules)
  get_filename_component(folder ${package}/${module} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/dunnock/${module} ${package}/${module} SYMBOLIC)
endforeach()
