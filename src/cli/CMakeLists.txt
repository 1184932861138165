add_layer(cli opscope_read opscope_write opscope_launch opscope_device CLI11::CLI11)
