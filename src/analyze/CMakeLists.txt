add_layer(analyze opscope_model)
