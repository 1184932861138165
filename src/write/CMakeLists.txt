add_layer(write opscope_os opscope_capture opscope_privacy opscope_analyze nlohmann_json::nlohmann_json)

find_package(ZLIB REQUIRED)
include(${PROJECT_SOURCE_DIR}/cmake/Viewer.cmake)
target_sources(opscope_write PRIVATE ${OPSCOPE_PAGE_TEMPLATE})
target_link_libraries(opscope_write PRIVATE ZLIB::ZLIB)

find_package(SQLite3 REQUIRED)
target_link_libraries(opscope_write PRIVATE SQLite::SQLite3)
