add_layer(analyze opscope_model opscope_flags)
