# The experiments link this into other people's programs, so it must not call fmt, which is a shared library.
add_layer(bundle opscope_os nlohmann_json::nlohmann_json)
