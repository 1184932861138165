add_layer(tensor)
