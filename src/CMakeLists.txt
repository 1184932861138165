# One library for each layer, made of every source in its folder. Its links say which layers it may use.
function(add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(opscope_${name} STATIC ${sources})
  target_link_libraries(opscope_${name} PUBLIC opscope_common ${ARGN})
endfunction()

add_layer(capture ${ZSTD_LIBRARY})
target_include_directories(opscope_capture SYSTEM PRIVATE ${ZSTD_INCLUDE_DIR})
add_layer(model)
add_layer(read opscope_capture opscope_model fmt::fmt)
add_layer(analyze opscope_model fmt::fmt)
add_layer(write opscope_analyze nlohmann_json::nlohmann_json)
add_layer(launch opscope_capture)
file(RELATIVE_PATH recorder_from_bin /${CMAKE_INSTALL_BINDIR} /${OPSCOPE_RECORDER_DIR})
target_compile_definitions(opscope_launch PRIVATE OPSCOPE_RECORDER_FROM_BIN="${recorder_from_bin}")
add_layer(cli opscope_read opscope_write opscope_launch CLI11::CLI11)

add_executable(opscope cli/main.cpp)
target_link_libraries(opscope PRIVATE opscope_cli)

add_subdirectory(record)
add_dependencies(opscope opscope_recorder)
