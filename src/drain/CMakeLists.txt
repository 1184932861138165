# On Linux the recorder compiles these sources too, so they throw nothing and need only the C library.
add_layer(drain opscope_capture $<$<BOOL:${WIN32}>:opscope_os>)
