add_layer(capture ${ZSTD_LIBRARY})
target_include_directories(opscope_capture SYSTEM PRIVATE ${ZSTD_INCLUDE_DIR})
