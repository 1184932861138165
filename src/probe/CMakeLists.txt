# The probe measures the roofs of a machine that has no opscope. It is linked as the recorder is, and so loads wherever
# that does.
if(OPSCOPE_SANITIZE)
  return()
endif()
file(GLOB borrowed CONFIGURE_DEPENDS ../device/*.cpp)
add_library(opscope_probe SHARED ${borrowed} ../base/whole_file.cpp ../model/roof.cpp ../os/linux/machine.cpp
  ../os/posix/process.cpp probe.cpp)
set_target_properties(opscope_probe PROPERTIES OUTPUT_NAME opscope-probe UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(opscope_probe PRIVATE -fvisibility=hidden -ffunction-sections -fdata-sections)
target_link_libraries(opscope_probe PRIVATE opscope_common opscope_peak_shader opscope_portable)
target_link_options(opscope_probe PRIVATE LINKER:--exclude-libs=ALL LINKER:--gc-sections)
install(TARGETS opscope_probe LIBRARY DESTINATION ${OPSCOPE_RECORDER_DIR})
