add_layer(read opscope_capture opscope_model)
