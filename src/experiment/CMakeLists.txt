# The recorder once more, with the experiments. `opscope run` preloads it only when one of them is asked for. It has the
# same file name, by which a recorder that is linked into the program knows to step aside.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set(borrowed ../record/os/linux/preload.cpp ../tensor/tensor_writer.cpp)
add_library(opscope_experiments SHARED ${sources} ${borrowed} $<TARGET_OBJECTS:opscope_record>)
set_target_properties(opscope_experiments PROPERTIES OUTPUT_NAME opscope
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/experiments UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(opscope_experiments PRIVATE -fvisibility=hidden -ftls-model=initial-exec)
# By its file, so as not to inherit the shared libraries that every layer links.
target_link_libraries(opscope_experiments PRIVATE opscope_common $<TARGET_FILE:opscope_bundle> $<TARGET_FILE:opscope_os> $<TARGET_FILE:opscope_base>
  opscope_preloaded)
add_dependencies(opscope_experiments opscope_bundle opscope_os opscope_base)
install(TARGETS opscope_experiments LIBRARY DESTINATION ${OPSCOPE_RECORDER_DIR}/experiments)

set_source_files_properties(${borrowed} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The routes must round after every operation, and are too slow without vectors. dlsym needs its tail call.
set_source_files_properties(route_arithmetic.cpp lookup_hook.cpp PROPERTIES COMPILE_OPTIONS
  "-O3;-ffp-contract=off;-fno-trapping-math;-fno-sanitize=all")
