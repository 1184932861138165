add_layer(device opscope_os opscope_model opscope_peak_shader Threads::Threads)
