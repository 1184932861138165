// Finds a copy of ggml that is linked into a module, where calls to it pass through no table.
#pragma once

#include "record/hook/module.h"

namespace opscope::record {

// What the recorder that is linked into a program knows of that program. The list ends with a null name.
struct LinkedFunction {
  const char* name;
  void* address;  // null if the program lacks it
};

// Empty if the module has no such copy, or neither symbols nor a linked recorder to tell of it.
Module::Functions find_embedded_functions(const Module& module);

}  // namespace opscope::record
