add_layer(cli opscope_library opscope_launch opscope_remote opscope_device opscope_tune opscope_bundle opscope_metrics opscope_observe opscope_rerun CLI11::CLI11)
find_library(NCURSES_LIBRARY ncursesw REQUIRED)
# Most systems keep a part of ncurses in a library of its own.
find_library(TERMINFO_LIBRARY NAMES tinfow tinfo ncursesw REQUIRED)
target_link_libraries(opscope_cli PRIVATE ${NCURSES_LIBRARY} ${TERMINFO_LIBRARY})
target_include_directories(opscope_cli PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_source_files_properties(options/parser.cpp output/full_screen.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
