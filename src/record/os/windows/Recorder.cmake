# opscope-recorder.dll, which the launcher has a program load. It has no writer of its own, and so needs little of `drain`.
file(GLOB borrowed CONFIGURE_DEPENDS ../privacy/*.cpp)
list(APPEND borrowed ../drain/block_reader.cpp ../drain/tick_clock.cpp ../drain/window.cpp ../drain/windows/named_region.cpp
  ../base/windows_command_line.cpp ../os/windows/injection.cpp ../os/windows/pe_image.cpp)
# This toolchain's Capstone has only the one decoder.
list(REMOVE_ITEM sources patch/other_processors.cpp)
add_library(opscope_recorder MODULE ${sources} ${borrowed} no_experiments.cpp)
set_target_properties(opscope_recorder PROPERTIES OUTPUT_NAME opscope-recorder PREFIX "")
target_compile_options(opscope_recorder PRIVATE ${recorder_options})
target_include_directories(opscope_recorder PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(opscope_recorder PRIVATE opscope_common opscope_record_buffers)
target_link_options(opscope_recorder PRIVATE LINKER:--gc-sections)
install(TARGETS opscope_recorder LIBRARY DESTINATION ${OPSCOPE_RECORDER_DIR})
