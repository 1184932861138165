add_layer(read opscope_os opscope_capture opscope_model opscope_privacy)

find_package(ZLIB REQUIRED)
find_path(SIMDJSON_INCLUDE_DIR simdjson.h REQUIRED)
find_library(SIMDJSON_LIBRARY simdjson REQUIRED)
target_include_directories(opscope_read SYSTEM PRIVATE ${ZSTD_INCLUDE_DIR} ${SIMDJSON_INCLUDE_DIR})
target_link_libraries(opscope_read PRIVATE ${SIMDJSON_LIBRARY} ${ZSTD_LIBRARY} ZLIB::ZLIB)
