// The C API is a header, so Python needs its calls in a library.
#include <opscope/opscope.h>

extern "C" {

opscope_scope opscope_python_phase_begin(const char* name) { return opscope_phase_begin(name); }

void opscope_python_end(opscope_scope scope) { opscope_end(scope); }

}  // extern "C"
