add_layer(cli opscope_read opscope_write opscope_launch opscope_device opscope_tune CLI11::CLI11)
