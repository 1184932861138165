// Every kind of log that is read, by the function that makes its reader. Each line also declares that function.
//
// They finish in this order: a program's run is judged knowing llama-bench's tests, and folded stacks, which have no mark
// of their own, count only if nothing else was found.
LOG_READER(fallback_reader)
LOG_READER(llama_bench_reader)
LOG_READER(rate_tables_reader)
LOG_READER(backend_ops_reader)
LOG_READER(ollama_verbose_reader)
LOG_READER(kobold_reader)
LOG_READER(timing_lines_reader)
LOG_READER(diffusion_reader)
LOG_READER(vulkan_perf_reader)
LOG_READER(opencl_csv_reader)
LOG_READER(adreno_reader)
LOG_READER(hexagon_reader)
LOG_READER(profiler_text_reader)
LOG_READER(perf_script_reader)
LOG_READER(folded_reader)
