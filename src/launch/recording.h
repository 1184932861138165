// Runs a command under the recorder.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "launch/child.h"
#include "launch/observer.h"
#include "launch/size_limit.h"
#include "os/output_file.h"

namespace opscope::launch {

struct RecordingRequest {
  Child child;
  os::Destination output;  // with an empty path for a new name that overwrites nothing
  std::vector<std::string> roofs;
  std::vector<std::string> variables = {};  // to store, each `NAME=value` and already redacted
  int64_t delay_ns = 0;
  std::optional<int64_t> duration_ns = {};
  std::optional<int64_t> keep_ns = {};  // of the newest part
  SizeLimit size_limit = {};
  std::string start_signal = {};  // see `capture::kStartSignalVariable`
  Observer observer = {};
  std::vector<std::string> experiments = {};  // by their flags; the child's variables hold their settings
  std::string more_settings = {};             // a table for privacy::Settings, from the user's own registries
  std::function<void(const std::string& path)> on_created = {};  // once the capture exists, before the program starts
};

struct Recorded {
  std::string path;     // empty if the disk was too full to record at all
  std::string warning;  // why, or what else has cut the recording short
  capture::RunEnd end;
};

// Throws if it asks for something that works only on Linux.
void check_is_supported(const RecordingRequest& request);
// Throws, before it starts the command, if there is no recorder or the output cannot be created.
Recorded record(RecordingRequest request);

// Where the system has no fork, the writer is this program once more. Returns false unless these are its arguments.
bool serve_as_writer(const std::vector<std::string>& arguments);

// Throws if there is none.
std::filesystem::path find_recorder();

}  // namespace opscope::launch
