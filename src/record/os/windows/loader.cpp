#include "record/os/loader.h"

#include <atomic>
#include <utility>

#include "base/text.h"
#include "capture/settings.h"
#include "os/windows/text.h"
#include "record/os/windows/load_count.h"

#include <psapi.h>

namespace opscope::record {
namespace {

std::atomic<uint64_t> loads = 1;
constinit thread_local const std::vector<Image::Place>* held_images = nullptr;

// Each stays loaded until it is given to FreeLibrary.
std::vector<Image::Place> take_hold_of_images() {
  std::vector<HMODULE> modules;
  for (DWORD bytes = 256 * sizeof(HMODULE); bytes > modules.size() * sizeof(HMODULE);) {
    modules.assign(2 * bytes / sizeof(HMODULE), nullptr);
    EnumProcessModules(GetCurrentProcess(), modules.data(), 2 * bytes, &bytes);
  }
  std::vector<Image::Place> places;
  for (HMODULE module : modules) {
    HMODULE held = nullptr;
    if (module && GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, reinterpret_cast<wchar_t*>(module), &held))
      places.push_back({held, held == GetModuleHandleW(nullptr) ? "" : os::narrow(os::path_of_module(held))});
  }
  return places;
}

}  // namespace

void start_counting_loads() {
  using Notify = void(ULONG reason, const void* module, void* context);
  const auto subscribe = reinterpret_cast<LONG (*)(ULONG, Notify*, void*, void**)>(
      find_function(GetModuleHandleW(L"ntdll.dll"), "LdrRegisterDllNotification"));
  void* subscription = nullptr;
  if (subscribe)
    subscribe(
        0, [](ULONG /*reason*/, const void* /*module*/, void* /*context*/) { count_load_again(); }, nullptr,
        &subscription);
}

void count_load_again() { loads.fetch_add(1); }

uint64_t count_of_loads() { return loads.load(); }

void holding_modules(const std::function<void()>& work) {
  const std::vector<Image::Place> places = take_hold_of_images();
  const auto* outer = std::exchange(held_images, &places);
  work();
  held_images = outer;
  for (const Image::Place& place : places) FreeLibrary(static_cast<HMODULE>(const_cast<void*>(place.base)));
}

std::vector<Image::Place> loaded_images() { return *held_images; }

// Taking hold of a module has waited for that.
void wait_for_loader() {}

// Those three implement the hooked functions by calling each other, which must not be hooked once more.
void* resolve_import(const Module& caller, const char* /*name*/, void* slot_value) {
  return base::is_among(caller.file_name(), {"ntdll.dll", "kernel32.dll", "kernelbase.dll"}) ? nullptr : slot_value;
}

bool is_preloaded_by_user(const Module& /*module*/) { return false; }

void* find_function(void* library, const char* name) {
  const DWORD host_error = GetLastError();
  void* function = library ? reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name)) : nullptr;
  SetLastError(host_error);
  return function;
}

void* find_cuda_driver() { return GetModuleHandleW(L"nvcuda.dll"); }

// The DLL has the toolkit's release in its name, as in cupti64_2025.1.0.dll, so only the user can say which it is.
void* open_cupti() {
  const std::string chosen = os::variable_or_empty(capture::kCuptiVariable);
  return chosen.empty() ? nullptr : LoadLibraryExW(os::widen(chosen).c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH);
}

// The collector has never met NVIDIA's driver for Windows, which batches launches in its own way.
bool times_cuda_unasked() { return false; }

}  // namespace opscope::record
