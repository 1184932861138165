add_layer(model opscope_base)
