find_package(PkgConfig REQUIRED)
pkg_check_modules(media REQUIRED IMPORTED_TARGET libexif sndfile)

add_executable(dunnock_cli
  commands/check.cpp commands/inspect.cpp commands/run.cpp commands/timing.cpp
  formats/audio.cpp formats/image.cpp formats/labels.cpp formats/npy.cpp formats/picture.cpp formats/stb_image.c
  files.cpp help.cpp inputs.cpp main.cpp terminal.cpp)
target_include_directories(dunnock_cli PRIVATE .)
target_link_libraries(dunnock_cli PRIVATE ${DUNNOCK_LIBRARY} PkgConfig::media m)
foreach(header CLI/CLI.hpp nlohmann/json.hpp stb/stb_image.h)
  dunnock_use_headers(dunnock_cli ${header})
endforeach()
set_target_properties(dunnock_cli PROPERTIES OUTPUT_NAME dunnock)
# Parsing options takes no time, and optimizing CLI11 takes longer than all the rest of this folder.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O1)
