find_package(PNG REQUIRED)
add_layer(tune opscope_flags opscope_launch opscope_read opscope_analyze opscope_tensor)
target_link_libraries(opscope_tune PRIVATE PNG::PNG)
