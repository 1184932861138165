add_layer(write opscope_analyze nlohmann_json::nlohmann_json)
