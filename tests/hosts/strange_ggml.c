// A library that has ggml's names and nothing else of it, as a far older or newer ggml might seem.
#include <stdio.h>

void* ggml_init(void) { return NULL; }

int ggml_graph_compute(const char* graph, const char* plan) { return printf("%s %s\n", graph, plan); }

int compute(void) { return ggml_graph_compute("still", "runs") + fflush(stdout); }
