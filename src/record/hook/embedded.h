// Finds the functions of ggml that a module calls through no table, as it does all of a copy that is linked into it.
#pragma once

#include "record/hook/module.h"

namespace opscope::record {

// What the recorder that is linked into a program knows of that program. The list ends with a null name.
struct LinkedFunction {
  const char* name;
  void* address;  // null if the program lacks it
};

// Empty if the module has none, or neither symbols nor a linked recorder to tell of it.
Module::Functions find_embedded_functions(const Module& module);

}  // namespace opscope::record
