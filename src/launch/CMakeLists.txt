add_layer(launch opscope_os opscope_capture $<$<NOT:$<BOOL:${APPLE}>>:opscope_drain> opscope_privacy Threads::Threads)
file(RELATIVE_PATH recorder_from_bin /${CMAKE_INSTALL_BINDIR} /${OPSCOPE_RECORDER_DIR})
target_compile_definitions(opscope_launch PRIVATE OPSCOPE_RECORDER_FROM_BIN="${recorder_from_bin}")
