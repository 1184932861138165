// On Windows only a launcher can put the recorder into a program, so a recorder never writes by itself.
#include "record/os/windows/launchers_region.h"

#include "capture/settings.h"
#include "drain/windows/named_region.h"
#include "os/windows/text.h"
#include "record/core/own_writer.h"
#include "record/core/profile_switch.h"
#include "record/core/region_link.h"
#include "record/core/warn.h"
#include "record/os/system.h"

extern "C" IMAGE_DOS_HEADER __ImageBase;  // NOLINT(readability-identifier-naming): the linker's name for this DLL

namespace opscope::record {
namespace {

drain::Region* launchers_region = nullptr;
HANDLE use_of_region = nullptr;

}  // namespace

void join_launchers_region(std::string_view /*capture_path*/) {
  const std::string name = os::variable_or_empty(capture::kRegionVariable);
  launchers_region = name.empty() ? nullptr : drain::open_region(name);
  if (launchers_region) use_of_region = drain::become_user_of(name).release();
}

drain::Region* map_launchers_region() { return launchers_region; }

void record_child(const PROCESS_INFORMATION& child) {
  if (!launchers_region) return;
  const std::wstring recorder = os::path_of_module(reinterpret_cast<HMODULE>(&__ImageBase));
  if (os::load_at_start(child, recorder, use_of_region) != os::Injection::kDone)
    launchers_region->unrecorded_children.fetch_add(1);
}

uint32_t pid_for_writer_of(const drain::Region& /*region*/) { return process_id(); }

bool create_profile_capture(std::span<char> /*path*/) {
  warn({"the process that writes the capture cannot be reached, so this program is not recorded"});
  return false;
}

// None of these has anything to do without a fork, a writer's thread or a list of frameworks' DLLs.
void tell_launcher_of_framework(std::string_view /*file_name*/) {}
void check_pid_namespace_after_fork() {}
void watch_main_thread() {}
bool start_own_writer(drain::Region& /*region*/, const char* /*path*/, void (* /*when_done*/)()) { return false; }
void flush_if_on_writer_thread() {}
void forget_own_writer() {}
void render_profile(const char* /*capture_path*/) {}
void flush_before_profile() {}

}  // namespace opscope::record
