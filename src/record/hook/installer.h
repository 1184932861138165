// Redirects the calls that loaded modules make: through their tables of imports, or at the entries of the functions
// of ggml that they call directly.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>

#include "record/hook/forwarder.h"
#include "record/hook/interposer.h"

namespace opscope::record {

struct Hook {
  const char* symbol;
  Wrapper wrap;
  // Which modules' calls to redirect; null for all.
  bool (*wanted_in)(const Module& caller) = nullptr;
  // For a function too simple to be replaced at its entry: returns null, or a routine to call there instead.
  const void* (*observer)() = nullptr;
  // For a hook that must see every call or none, since calls within a linked-in ggml may be inlined.
  bool only_in_tables = false;
  // For a hook through which a trigger symbol may yet arrive.
  bool before_trigger = false;
};

void add_hooks(std::initializer_list<std::span<const Hook>> lists);

// `accepts` is asked once about each module that defines `symbol`, perhaps before its constructors have run. If it
// refuses, neither that module nor any that needs it gets a hook, and calls to them are not redirected.
void set_gatekeeper(const char* symbol, bool (*accepts)(const Module& module));

// Nothing is patched in a process until a module there has one of these symbols.
void set_trigger_symbols(std::span<const char* const> symbols);
// As if one did.
void trigger_hooks();

// Patches every module that has not been patched yet, and whose code is not running yet. Cheap when none has been
// loaded since the last call.
void install_hooks();

// The same in a program that is running, apart from entries. Returns how many of those wait, or -1 if nothing there
// has a trigger symbol.
int install_table_hooks();
// Every other thread must be stopped, at one of these addresses. Returns false, and patches nothing, if one is in the
// way. Takes no lock.
bool install_entry_hooks(std::span<const uintptr_t> stopped_at);

// For functions that a module looked up before the hooks were there, and whose addresses it keeps in its own data.
// Returns the functions that some module now calls through their hooks.
std::set<void*> redirect_kept_addresses(bool (*wanted_in)(const Module&), const std::map<void*, Wrapper>& functions);

// No module is loaded or unloaded meanwhile.
void for_each_module(bool (*is_wanted)(const Module&), const std::function<void(const Module&)>& visit);

// Takes back what has been installed, in a program that may be running.
void withdraw_hooks();
// If so, hooks in ggml's own structures are to remove themselves when they are next called.
bool hooks_are_withdrawn();
// How often that has happened. When it changes, the program may have done anything unseen.
uint32_t withdrawals();

bool has_hook(const char* name);
// What to hand to a caller that has looked this function up by name.
void* hooked_version_of(const char* name, void* function);

}  // namespace opscope::record
