# The recorder with experiments links this too, so it needs only the standard library.
add_layer(base)
