add_layer(analyze opscope_model opscope_table opscope_flags Threads::Threads)
