#include "record/hook/installer.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace opscope::record {
namespace {

// The loader runs one constructor at a time, and only constructors get here, so this needs no lock.
struct Registry {
  std::unordered_multimap<std::string_view, Hook> hooks;
  std::span<const char* const> triggers;
  bool triggered = false;
  std::vector<Module*> modules;  // an unloaded one is dropped but not freed: hooks may still point to it
  std::vector<Module*> unloaded;
  std::unordered_set<const Module*> without_hooks;
  unsigned long long loads_seen = 0;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

unsigned long long count_loads() {
  unsigned long long loads = 0;
  const auto first = [](dl_phdr_info* info, size_t /*size*/, void* out) {
    *static_cast<unsigned long long*>(out) = info->dlpi_adds;
    return 1;
  };
  dl_iterate_phdr(first, &loads);
  return loads;
}

void refresh_modules(Registry& known) {
  std::vector<dl_phdr_info> infos;
  const auto collect = [](dl_phdr_info* info, size_t /*size*/, void* out) {
    static_cast<std::vector<dl_phdr_info>*>(out)->push_back(*info);
    return 0;
  };
  dl_iterate_phdr(collect, &infos);

  std::vector<Module*> current;
  std::vector<Module*> added;
  for (const dl_phdr_info& info : infos) {
    const auto found = std::ranges::find_if(known.modules, [&](const Module* module) { return module->is(info); });
    current.push_back(found != known.modules.end() ? *found : added.emplace_back(new Module(info)));
  }
  for (Module* module : known.modules) {
    if (std::ranges::find(current, module) != current.end()) continue;
    module->set_loaded(false);
    known.unloaded.push_back(module);
  }
  known.modules = std::move(current);
  for (Module* module : added) module->link(known.modules);
}

const Module* module_containing(const Registry& known, const void* address) {
  const auto found =
      std::ranges::find_if(known.modules, [&](const Module* module) { return module->contains(address); });
  return found == known.modules.end() ? nullptr : *found;
}

// Where a call through the slot ends up. A lazily bound slot points back into its own module until the first call.
void* resolve(const Module& caller, const char* name, void* slot_value) {
  if (!caller.contains(slot_value) || slot_value == caller.own_symbol(name)) return slot_value;
  void* global = dlsym(RTLD_DEFAULT, name);
  if (!global) dlerror();  // the host must not find our failure there
  return global && !caller.contains(global) ? global : caller.symbol(name);
}

// Returns whether the module imports anything that is hooked.
bool patch(const Registry& known, const Module& caller) {
  bool relevant = false;
  caller.for_each_import([&](const char* name, void** slot) {
    const auto [first, last] = known.hooks.equal_range(name);
    for (auto entry = first; entry != last; ++entry) {
      const Hook& hook = entry->second;
      if (hook.wanted_in && !hook.wanted_in(caller)) continue;
      relevant = true;
      void* function = resolve(caller, name, *slot);
      const Module* owner = function ? module_containing(known, function) : nullptr;
      // Anything but the function itself is a replacement already, or an executable's stub that has a slot of its own.
      if (!owner || owner->own_symbol(name) != function) continue;
      if (void* replacement = hook.wrap(function, owner); replacement != function) caller.write_slot(slot, replacement);
    }
  });
  return relevant;
}

}  // namespace

void add_hooks(std::initializer_list<std::span<const Hook>> lists) {
  for (const auto& hooks : lists) {
    for (const Hook& hook : hooks) registry().hooks.emplace(hook.symbol, hook);
  }
}

void set_trigger_symbols(std::span<const char* const> symbols) { registry().triggers = symbols; }

void trigger_hooks() { registry().triggered = true; }

void install_hooks() {
  Registry& known = registry();
  const unsigned long long loads = count_loads();
  if (std::exchange(known.loads_seen, loads) == loads) return;
  refresh_modules(known);
  known.triggered =
      known.triggered || std::ranges::any_of(known.modules, [&](const Module* module) {
        return std::ranges::any_of(known.triggers, [&](const char* name) { return module->own_symbol(name); });
      });
  if (!known.triggered) return;
  // A module with hooks is visited again: it may have been closed and opened afresh at the same address.
  for (const Module* module : known.modules) {
    const bool is_recorder = module->contains(reinterpret_cast<const void*>(&install_hooks));
    if (is_recorder || known.without_hooks.contains(module)) continue;
    if (!patch(known, *module)) known.without_hooks.insert(module);
  }
}

}  // namespace opscope::record
