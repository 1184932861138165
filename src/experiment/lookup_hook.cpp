#include "experiment/kernel_capture.h"
#include "record/hook/process_hooks.h"

namespace opscope::experiment {
namespace {

void* on_lookup(record::Original<void*(void*, const char*)> original, void* library, const char* name) {
  // A tail call, so that RTLD_NEXT still means the caller's next.
  if (!name || name[0] != 'c' || name[1] != 'l' || name[2] < 'A' || name[2] > 'Z') return original.call(library, name);
  void* function = original.call(library, name);
  return function ? record::hooked_version_of(name, function) : nullptr;
}

bool may_open_opencl(const record::Module& module) {
  return !record::calls_foreign_functions(module) && !module.own_symbol("clGetExtensionFunctionAddress") &&
         !module.own_symbol("malloc");
}

}  // namespace

constinit const record::Hook kLookupHook = {"dlsym", record::kWrap<on_lookup>, may_open_opencl};

}  // namespace opscope::experiment
