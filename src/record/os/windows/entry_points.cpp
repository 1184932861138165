// The entry points of opscope-recorder.dll.
#include <windows.h>

#include "capture/control.h"
#include "record/hook/installer.h"
#include "record/os/loader.h"
#include "record/os/windows/load_count.h"
#include "record/startup.h"

namespace opscope::record {
namespace {

__attribute__((constructor)) void start_when_loaded() {
  // The host's tables will point into this DLL, so it must never be unloaded.
  HMODULE self = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<const wchar_t*>(&start_when_loaded), &self);
  start_counting_loads();
  holding_modules(start_from_environment);
}

}  // namespace
}  // namespace opscope::record

// Without `attach`, only the two requests of a benchmark are left. No other thread may be in ggml meanwhile.
extern "C" __declspec(dllexport) int64_t
    opscope_control(opscope::capture::Request request, const void* /*data*/, uint64_t /*count*/) {
  using namespace opscope::record;
  using opscope::capture::Request;
  if (request == Request::kWithdraw) {
    withdraw_hooks();
  } else if (request == Request::kReinstall) {
    holding_modules(install_table_hooks);
    install_entry_hooks({});
  } else {
    return static_cast<int64_t>(opscope::capture::Refusal::kUnknownRequest);
  }
  return 0;
}
