add_layer(table opscope_base)
