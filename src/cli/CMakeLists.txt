add_layer(cli opscope_library opscope_launch opscope_device opscope_tune opscope_bundle CLI11::CLI11)
target_include_directories(opscope_cli PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_source_files_properties(options/parser.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
