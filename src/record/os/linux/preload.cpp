// The entry points of libopscope.so.
#include "capture/control.h"
#include "record/api/api.h"
#include "record/core/session.h"
#include "record/hook/installer.h"
#include "record/startup.h"

namespace opscope::record {
namespace {

using capture::Refusal;
using capture::Request;

__attribute__((constructor)) void start_when_loaded() { start_from_environment(); }

int64_t prepare(uint64_t detail) {
  if (!is_session_idle()) return static_cast<int64_t>(Refusal::kBusy);
  choose_hooks(detail & capture::detail_bit::kStep, detail & capture::detail_bit::kEveryCpuGraph);
  if (detail & capture::detail_bit::kLaterModules) follow_later_modules();
  if (api::connect_modules()) trigger_hooks();
  const int entries = install_table_hooks();
  return entries < 0 ? static_cast<int64_t>(Refusal::kNothingToRecord) : entries;
}

}  // namespace
}  // namespace opscope::record

// Every shared object calls this weak symbol, meant for gprof, after relocation and before its constructors. That
// reports new modules without wrapping dlopen, whose search path depends on who calls it.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" __attribute__((visibility("default"))) void __gmon_start__() { opscope::record::hook_new_modules(); }

extern "C" __attribute__((visibility("default"))) int64_t opscope_control(opscope::capture::Request request,
                                                                          const void* data, uint64_t count) {
  using namespace opscope::record;
  switch (request) {
    case Request::kPrepare: return prepare(count);
    case Request::kPatchEntries: return install_entry_hooks({static_cast<const uintptr_t*>(data), count}) ? 1 : 0;
    case Request::kStart:
      return start_leased_session(static_cast<const char*>(data), withdraw_hooks)
                 ? 0
                 : static_cast<int64_t>(Refusal::kNoResources);
    case Request::kWithdraw: withdraw_hooks(); return 0;
    case Request::kReinstall: return install_table_hooks();
    case Request::kIsRecording: flush_capture(false); return gate().accepting.load() ? 1 : 0;
    case Request::kHookedVersion:
      return reinterpret_cast<int64_t>(
          hooked_version_of(static_cast<const char*>(data), reinterpret_cast<void*>(count)));
  }
  return static_cast<int64_t>(Refusal::kUnknownRequest);
}
