add_layer(device opscope_os opscope_model opscope_peak_shader Threads::Threads)
# On Windows, OpenCL's headers declare a __cpuid that is not the compiler's.
set_source_files_properties(cpu_kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
