add_layer(metrics opscope_launch opscope_library)
find_package(PkgConfig REQUIRED)
pkg_check_modules(METRICS REQUIRED IMPORTED_TARGET cpp-httplib prometheus-cpp-core)
target_link_libraries(opscope_metrics PRIVATE PkgConfig::METRICS)
