#include "record/hook/installer.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "record/core/loaded_code.h"
#include "record/core/region_link.h"
#include "record/core/session.h"
#include "record/hook/embedded.h"
#include "record/hook/stored_addresses.h"
#include "record/os/loader.h"
#include "record/patch/entry_patch.h"

namespace opscope::record {
namespace {

struct ChangedSlot {
  const Module* module;
  void** slot;
  void* before;
  void* after;
};

struct PatchedEntry {
  const Module* module;
  patch::EntryPatch patch;
};

// The lock is taken inside the loader's, or else without calling the loader.
struct Registry {
  std::recursive_mutex mutex;
  std::unordered_multimap<std::string_view, Hook> hooks;
  std::span<const char* const> triggers;
  bool triggered = false;
  const char* judged_symbol = nullptr;
  bool (*accepts)(const Module&) = nullptr;
  std::unordered_map<const Module*, bool> verdicts;
  std::vector<Module*> modules;  // an unloaded one is dropped but not freed: hooks may still point to it
  std::vector<Module*> unloaded;
  std::unordered_set<const Module*> without_hooks;
  std::unordered_set<const Module*> with_entries;
  std::vector<ChangedSlot> slots;
  std::vector<PatchedEntry> entries;
  std::atomic<uint64_t> loads_seen = 0;
};

std::atomic<bool> withdrawn = false;
std::atomic<uint32_t> withdrawal_count = 0;

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

void refresh_modules(Registry& known) {
  std::vector<Module*> current;
  std::vector<Module*> added;
  for (const Image::Place& info : loaded_images()) {
    const auto found = std::ranges::find_if(known.modules, [&](const Module* module) { return module->is(info); });
    current.push_back(found != known.modules.end() ? *found : added.emplace_back(new Module(info)));
  }
  for (Module* module : known.modules) {
    if (std::ranges::find(current, module) != current.end()) continue;
    module->set_loaded(false);
    known.unloaded.push_back(module);
  }
  std::erase_if(known.entries, [](const PatchedEntry& entry) { return !entry.module->loaded(); });
  known.modules = std::move(current);
  for (Module* module : added) {
    module->link(known.modules);
    module->set_embedded(find_embedded_functions(*module));
    note_loaded_code(*module);
    if (!known.triggered) tell_launcher_of_framework(module->file_name());
  }
}

bool is_refused(Registry& known, const Module& module) {
  const Module* judged = known.accepts ? module.provider_of(known.judged_symbol) : nullptr;
  if (!judged) return false;
  const auto [verdict, is_new] = known.verdicts.try_emplace(judged);
  if (is_new) verdict->second = known.accepts(*judged);
  return !verdict->second;
}

// The module that defines this function under this name, unless it is refused or its entries are patched instead.
const Module* owner_of(Registry& known, const char* name, const void* function) {
  const auto found =
      std::ranges::find_if(known.modules, [&](const Module* module) { return module->contains(function); });
  // Anything but the function itself is a replacement already, or an executable's stub that has a slot of its own.
  if (found == known.modules.end() || (*found)->own_symbol(name) != function) return nullptr;
  return (*found)->embedded(name) || is_refused(known, **found) ? nullptr : *found;
}

// A hook for certain modules goes before one for all.
const Hook* hook_for(const Registry& known, const Module& caller, const char* name) {
  const Hook* chosen = nullptr;
  const auto [first, last] = known.hooks.equal_range(name);
  for (auto entry = first; entry != last; ++entry) {
    const Hook& hook = entry->second;
    if ((!known.triggered && !hook.before_trigger) || (hook.wanted_in && !hook.wanted_in(caller))) continue;
    if (!chosen || (hook.wanted_in && !chosen->wanted_in)) chosen = &hook;
  }
  return chosen;
}

// Returns whether the module imports anything that is hooked.
bool patch_slots(Registry& known, const Module& caller) {
  bool relevant = false;
  caller.for_each_import([&](const char* name, void** slot) {
    const Hook* hook = hook_for(known, caller, name);
    if (!hook) return;
    relevant = true;
    void* const before = *slot;
    void* function = resolve_import(caller, name, before);
    const Module* owner = function ? owner_of(known, name, function) : nullptr;
    void* replacement = owner ? hook->wrap(function, owner) : function;
    if (replacement != function && caller.write_slot(slot, replacement))
      known.slots.push_back({&caller, slot, before, replacement});
  });
  return relevant;
}

void prepare_entries(Registry& known, const Module& module, bool is_running) {
  std::string refused;
  std::unordered_set<void*> seen;  // the linker may give two names one body
  for (const auto& [name, hook] : known.hooks) {
    void* function = hook.only_in_tables ? nullptr : module.embedded(hook.symbol);
    if (!function || (hook.wanted_in && !hook.wanted_in(module)) || !seen.insert(function).second) continue;
    const Wrapper wrap = hook.wrap;
    const patch::EntryPatch patch(
        function, [&](void* original) { return wrap(original, &module); }, hook.observer ? hook.observer() : nullptr);
    const std::string_view refusal = is_running && !patch.is_atomic() ? "it is not aligned" : patch.refusal();
    if (refusal.empty()) known.entries.push_back({&module, patch});
    if (!refusal.empty())
      refused.append(refused.empty() ? "" : "; ").append(name).append(" (").append(refusal).append(")");
  }
  if (refused.empty()) return;
  note("entry-not-patched",
       "These functions of ggml are called through no table, and patching them would not be safe, so the report may be "
       "coarser: " +
           refused + (module.embedded("ggml_init") ? ". A build with -DBUILD_SHARED_LIBS=ON needs no patches." : "."));
}

void install(Registry& known, bool is_running) {
  refresh_modules(known);
  known.triggered =
      known.triggered || std::ranges::any_of(known.modules, [&](const Module* module) {
        return std::ranges::any_of(known.triggers, [&](const char* name) { return module->own_symbol(name); });
      });
  if (!known.triggered && std::ranges::none_of(known.hooks, [](const auto& it) { return it.second.before_trigger; }))
    return;
  // Before the program can forbid the system call.
  if (known.triggered) map_launchers_region();
  if (is_running) wait_for_loader();
  for (const Module* module : known.modules) {
    if (is_refused(known, *module)) continue;
    if (known.triggered && module->has_embedded() && known.with_entries.insert(module).second)
      prepare_entries(known, *module, is_running);
    const bool is_recorder =
        module->contains(reinterpret_cast<const void*>(&install_hooks)) && !module->embedded("ggml_init");
    // A module with hooks is visited again: it may have been closed and opened afresh at the same address.
    if (is_recorder || known.without_hooks.contains(module)) continue;
    if (!patch_slots(known, *module) && known.triggered) known.without_hooks.insert(module);
  }
}

}  // namespace

void add_hooks(std::initializer_list<std::span<const Hook>> lists) {
  for (const auto& hooks : lists) {
    for (const Hook& hook : hooks) registry().hooks.emplace(hook.symbol, hook);
  }
}

void set_gatekeeper(const char* symbol, bool (*accepts)(const Module& module)) {
  registry().judged_symbol = symbol;
  registry().accepts = accepts;
}

void set_trigger_symbols(std::span<const char* const> symbols) { registry().triggers = symbols; }

void trigger_hooks() { registry().triggered = true; }

void install_hooks() {
  Registry& known = registry();
  const uint64_t loads = count_of_loads();
  if (known.loads_seen.exchange(loads) == loads) return;
  const std::lock_guard lock(known.mutex);
  install(known, false);
  install_entry_hooks({});
}

int install_table_hooks() {
  Registry& known = registry();
  const std::lock_guard lock(known.mutex);
  withdrawn.store(false);
  install(known, true);
  return known.triggered ? static_cast<int>(known.entries.size()) : -1;
}

bool install_entry_hooks(std::span<const uintptr_t> stopped_at) {
  for (const PatchedEntry& entry : registry().entries) {
    if (std::ranges::any_of(stopped_at, [&](uintptr_t address) { return entry.patch.straddles(address); }))
      return false;
  }
  for (PatchedEntry& entry : registry().entries) entry.patch.set_applied(true);
  return true;
}

std::set<void*> redirect_kept_addresses(bool (*wanted_in)(const Module&), const std::map<void*, Wrapper>& functions) {
  Registry& known = registry();
  const std::lock_guard lock(known.mutex);
  std::set<void*> redirected;
  if (functions.empty() || withdrawn.load()) return redirected;
  void* const lowest = functions.begin()->first;
  void* const highest = functions.rbegin()->first;
  const auto redirect = [&](const Module& keeper, void** slot) {
    const auto found = functions.find(*slot);
    if (found == functions.end()) return;
    const auto& [function, wrap] = *found;
    const auto owner = std::ranges::find_if(known.modules, [&](const Module* it) { return it->contains(*slot); });
    void* replacement = owner == known.modules.end() ? function : wrap(function, *owner);
    if (replacement == function || !keeper.write_slot(slot, replacement)) return;
    known.slots.push_back({&keeper, slot, function, replacement});
    redirected.insert(function);
  };
  holding_modules([&] {
    refresh_modules(known);
    for (const Module* module : known.modules) {
      if (!wanted_in(*module)) continue;
      for (void** slot : find_stored_addresses(*module, lowest, highest)) redirect(*module, slot);
    }
  });
  return redirected;
}

void for_each_module(bool (*is_wanted)(const Module&), const std::function<void(const Module&)>& visit) {
  Registry& known = registry();
  const std::lock_guard lock(known.mutex);
  holding_modules([&] {
    refresh_modules(known);
    for (const Module* module : known.modules) {
      if (is_wanted(*module)) visit(*module);
    }
  });
}

void withdraw_hooks() {
  Registry& known = registry();
  const std::lock_guard lock(known.mutex);
  withdrawn.store(true);
  withdrawal_count.fetch_add(1);
  holding_modules([&] {
    refresh_modules(known);
    for (const ChangedSlot& changed : known.slots) {
      if (changed.module->loaded() && *changed.slot == changed.after)
        changed.module->write_slot(changed.slot, changed.before);
    }
    for (PatchedEntry& entry : known.entries) entry.patch.set_applied(false);
  });
  known.slots.clear();
}

bool hooks_are_withdrawn() { return withdrawn.load(std::memory_order_relaxed); }

uint32_t withdrawals() { return withdrawal_count.load(); }

bool has_hook(const char* name) { return registry().hooks.contains(name); }

void* hooked_version_of(const char* name, void* function) {
  Registry& known = registry();
  const auto [first, last] = known.hooks.equal_range(name);
  const auto hook = std::find_if(first, last, [](const auto& entry) { return !entry.second.wanted_in; });
  if (hook == last || hooks_are_withdrawn()) return function;
  const std::lock_guard lock(known.mutex);
  const Module* owner = owner_of(known, name, function);
  return owner ? hook->second.wrap(function, owner) : function;
}

}  // namespace opscope::record
