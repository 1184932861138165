add_layer(tensor opscope_base)
