add_layer(device opscope_os opscope_model Threads::Threads)

find_program(GLSLANG glslangValidator REQUIRED)
execute_process(COMMAND ${GLSLANG} --quiet -V -x -o ${CMAKE_CURRENT_BINARY_DIR}/peak_shader.inc ${CMAKE_CURRENT_SOURCE_DIR}/peak.comp
  COMMAND_ERROR_IS_FATAL ANY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS peak.comp)
target_include_directories(opscope_device PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
