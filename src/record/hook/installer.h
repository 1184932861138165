// Redirects the calls that loaded modules make through their global offset tables.
#pragma once

#include <span>

#include "record/hook/interposer.h"

namespace opscope::record {

struct Hook {
  const char* symbol;
  Wrapper wrap;
  // Which modules' calls to redirect; null for all.
  bool (*wanted_in)(const Module& caller) = nullptr;
};

void add_hooks(std::initializer_list<std::span<const Hook>> lists);

// Nothing is patched in a process until a module there exports one of these symbols.
void set_trigger_symbols(std::span<const char* const> symbols);

// As if one did.
void trigger_hooks();

// Patches every module that has not been patched yet. Cheap when none has been loaded since the last call.
void install_hooks();

}  // namespace opscope::record
