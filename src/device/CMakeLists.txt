add_layer(device opscope_model Threads::Threads ${CMAKE_DL_LIBS})
