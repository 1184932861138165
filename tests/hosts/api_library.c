// A library that uses the C API before the recorder's constructor has run, and after its destructor.
#include <opscope/opscope.h>

__attribute__((constructor)) static void load(void) { opscope_end(opscope_task_begin("load")); }
__attribute__((destructor)) static void unload(void) { opscope_end(opscope_task_begin("unload")); }
