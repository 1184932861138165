// Follows the DLLs that the host loads and the programs that it starts.
#include "record/hook/process_hooks.h"

#include <atomic>

#include "record/os/loader.h"
#include "record/os/windows/launchers_region.h"
#include "record/os/windows/load_count.h"
#include "record/startup.h"

namespace opscope::record {
namespace {

std::atomic<uint64_t> loads_hooked = 0;

void catch_up_with_loader() {
  const uint64_t loads = count_of_loads();
  if (loads == loads_hooked.load()) return;
  const DWORD host_error = GetLastError();
  holding_modules(hook_new_modules);
  loads_hooked.store(loads);
  SetLastError(host_error);
}

template <class... Arguments>
HMODULE on_load_library(Original<HMODULE(Arguments...)> original, Arguments... arguments) {
  // ggml unloads each variant of its CPU backend, and the one that it loads again may get the same address.
  catch_up_with_loader();
  const uint64_t loads_before = count_of_loads();
  const HMODULE library = original.call(arguments...);
  if (count_of_loads() != loads_before) count_load_again();
  catch_up_with_loader();
  return library;
}

// Go, .NET and Python's bindings look up all that they call.
void* on_lookup(Original<void*(HMODULE, const char*)> original, HMODULE library, const char* name) {
  void* function = original.call(library, name);
  if (!function || !is_name(name) || !has_hook(name)) return function;
  catch_up_with_loader();
  return hooked_version_of(name, function);
}

// The four functions that start a program end in the same five arguments. Before those are five or six others.
template <class... Leading>
struct ProcessCreation {
  static BOOL on_call(Original<BOOL(Leading..., DWORD, void*, void*, void*, PROCESS_INFORMATION*)> original,
                      Leading... leading, DWORD flags, void* variables, void* folder, void* start_up,
                      PROCESS_INFORMATION* child) {
    if (!original.call(leading..., flags | CREATE_SUSPENDED, variables, folder, start_up, child)) return FALSE;
    const DWORD host_error = GetLastError();
    record_child(*child);
    if (!(flags & CREATE_SUSPENDED)) ResumeThread(child->hThread);
    SetLastError(host_error);
    return TRUE;
  }
};

constexpr Hook from_the_start(const char* symbol, Wrapper wrap) {
  return {.symbol = symbol, .wrap = wrap, .before_trigger = true};
}

constexpr Wrapper kLoad = kWrap<on_load_library<const void*>>;
constexpr Wrapper kLoadWithFlags = kWrap<on_load_library<const void*, HANDLE, DWORD>>;
constexpr Wrapper kCreate = kWrap<ProcessCreation<void*, void*, void*, void*, BOOL>::on_call>;
constexpr Wrapper kCreateAsUser = kWrap<ProcessCreation<HANDLE, void*, void*, void*, void*, BOOL>::on_call>;

constexpr std::array kHooks = {
    from_the_start("LoadLibraryA", kLoad),
    from_the_start("LoadLibraryW", kLoad),
    from_the_start("LoadLibraryExA", kLoadWithFlags),
    from_the_start("LoadLibraryExW", kLoadWithFlags),
    from_the_start(kLookupFunction, kWrap<on_lookup>),
    from_the_start("CreateProcessA", kCreate),
    from_the_start("CreateProcessW", kCreate),
    from_the_start("CreateProcessAsUserA", kCreateAsUser),
    from_the_start("CreateProcessAsUserW", kCreateAsUser),
};

}  // namespace

void add_process_hooks() { add_hooks({kHooks}); }

}  // namespace opscope::record
