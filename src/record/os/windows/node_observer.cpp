#include "record/device/node_observer.h"

// ggml_is_empty has no unwind table here, so its entry is never patched.
const void* opscope::record::device::node_observer() { return nullptr; }
