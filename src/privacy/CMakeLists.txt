# The recorder compiles these sources too, so they throw nothing and need only the C library.
add_layer(privacy opscope_base)
