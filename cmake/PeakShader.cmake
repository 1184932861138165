# Compiles the shader with which a Vulkan device's roofs are measured, for the command and for the probe.
find_program(GLSLANG glslangValidator REQUIRED)
set(shader ${PROJECT_SOURCE_DIR}/src/device/peak.comp)
set(shader_folder ${PROJECT_BINARY_DIR}/generated/shader)
execute_process(COMMAND ${GLSLANG} --quiet -V -x -o ${PROJECT_BINARY_DIR}/peak_shader.new ${shader} COMMAND_ERROR_IS_FATAL ANY)
configure_file(${PROJECT_BINARY_DIR}/peak_shader.new ${shader_folder}/peak_shader.inc COPYONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shader})
add_library(opscope_peak_shader INTERFACE)
target_include_directories(opscope_peak_shader INTERFACE ${shader_folder})
