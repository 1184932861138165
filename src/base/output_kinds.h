// Every kind of file that opscope writes for its user. An output replaces only a file of its own kind.
#pragma once

#include <string_view>

namespace opscope::base {

struct OutputKind {
  std::string_view name;
  // Bytes with which only files of this kind begin. A kind with none is known by its mark alone: see output_mark.h.
  std::string_view beginning = {};
  bool is_private = false;  // readable only by its owner
  // If other tools' files begin in the same way, what follows soon after in opscope's alone.
  std::string_view soon_after = {};
};

namespace output {

constexpr OutputKind kCapture{"capture", "\x89OPSCOPE"};
constexpr OutputKind kCaptureWithValues{kCapture.name, kCapture.beginning, true};
constexpr OutputKind kPage{"page", R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:">)"};
constexpr OutputKind kVerdict{"JSON verdict", "{\n \"schema\": 1,\n \"summary\": {\n  \"preset\": "};
constexpr OutputKind kJUnit{"JUnit verdict",
                            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=", false,
                            "\" name=\"finished\">"};
constexpr OutputKind kPreset{"tuned preset"};
constexpr OutputKind kPrivateValues{"file of private values", {}, true};
constexpr OutputKind kReference{"reference output"};
constexpr OutputKind kLogOfRun{"log of a run", {}, true};
constexpr OutputKind kFileOfRun{"copy of a run's file"};
constexpr OutputKind kDifferenceImage{"difference image"};
constexpr OutputKind kReplayedMemory{"replayed memory"};
constexpr OutputKind kRoofs{"cache of roofs", "# Measured by `opscope peak`"};
constexpr OutputKind kRooflineTable{"roofline table"};
constexpr OutputKind kRooflineImage{"roofline image"};
constexpr OutputKind kFlameStacks{"list of stacks"};
constexpr OutputKind kFlameImage{"flame graph"};

}  // namespace output
}  // namespace opscope::base
