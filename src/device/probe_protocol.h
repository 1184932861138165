// How the command talks to the probe, a library that measures the roofs of another machine. The command has a shell
// there preload it, with a `PeakRequest` in variables. It prints lines of a key and a value, and ends the shell.
#pragma once

namespace opscope::device::probe {

constexpr const char* kLibrary = "libopscope-probe.so";

constexpr const char* kCpuVariable = "OPSCOPE_PROBE_CPU";          // 1 or 0
constexpr const char* kApisVariable = "OPSCOPE_PROBE_APIS";        // a name on each line
constexpr const char* kDevicesVariable = "OPSCOPE_PROBE_DEVICES";  // the same

constexpr const char* kRoof = "roof";
constexpr const char* kFailure = "failure";
constexpr const char* kDone = "done";

}  // namespace opscope::device::probe
