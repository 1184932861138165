// See device/probe_protocol.h. It is a library and no program, because a program is tied to one C library's loader.
#include <cstdio>
#include <cstdlib>

#include "base/text.h"
#include "device/peak.h"
#include "device/probe_protocol.h"
#include "os/process.h"

namespace opscope::device::probe {
namespace {

std::set<std::string> names_in(const char* variable) {
  const char* value = std::getenv(variable);
  const std::vector<std::string> lines = base::split(value ? value : "", '\n');
  std::set<std::string> names(lines.begin(), lines.end());
  names.erase("");
  return names;
}

void say(const char* key, const std::string& value) { std::printf("%s %s\n", key, value.c_str()); }

// An object, so that the library's other objects, which come earlier in the link, have been constructed.
const struct Measurement {
  Measurement() {
    if (!std::getenv(kCpuVariable)) return;
    // A driver may start programs of its own.
    os::unset_variable("LD_PRELOAD");
    const PeakRequest request{names_in(kCpuVariable).contains("1"), names_in(kApisVariable), names_in(kDevicesVariable),
                              true};
    const auto on_failure = [](const std::string& text) { say(kFailure, text); };
    for (const model::Roof& roof : measure_roofs(
             request, [](std::string_view /*what*/, double /*done*/) {}, on_failure))
      say(kRoof, model::format_roof(roof));
    say(kDone, "1");
    std::fflush(stdout);
    std::_Exit(0);
  }
} kMeasurement;

}  // namespace
}  // namespace opscope::device::probe
