add_layer(elf)
