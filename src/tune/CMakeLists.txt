find_package(PNG REQUIRED)
add_layer(tune opscope_flags opscope_launch opscope_library opscope_remote opscope_tensor)
target_link_libraries(opscope_tune PRIVATE PNG::PNG opscope_httplib nlohmann_json::nlohmann_json)
