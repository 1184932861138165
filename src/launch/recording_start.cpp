#include "launch/recording_start.h"

#include <cstring>

#include "capture/settings.h"
#include "os/files.h"
#include "os/process.h"
#include "privacy/redact.h"

namespace opscope::launch {

std::string AddedSetting::joined_to(const char* old_value) const {
  const std::string old = old_value && *old_value ? old_value : when_unset;
  if (old.empty() || place == Place::kAlone) return value;
  return place == Place::kFirst ? value + ":" + old : old + ":" + value;
}

std::vector<AddedSetting> loading_settings(const std::filesystem::path& recorder, const RecordingRequest& request) {
  using Place = AddedSetting::Place;
  std::vector<AddedSetting> settings = {
      // The user's own libraries stay first: a sanitizer's runtime insists on that.
      {"LD_PRELOAD", recorder.generic_string(), Place::kLast},
      // AddressSanitizer's runtime ends the program if any library comes before it, in case that replaces malloc. The
      // recorder replaces nothing in that way. A later option wins, so the user's own stay as they are.
      {"ASAN_OPTIONS", "verify_asan_link_order=0", Place::kFirst},
  };
  const auto mode = request.child.variables.find(capture::kGpuModeVariable);
  if (!request.experiments.empty() || (mode != request.child.variables.end() && mode->second == "off")) return settings;
  // Every version of Vulkan's loader looks for implicit layers under these folders, and puts them nearest the program.
  settings.push_back({"XDG_DATA_DIRS", (recorder.parent_path() / kDataFolder).generic_string(), Place::kLast,
                      "/usr/local/share:/usr/share"});
  settings.push_back({capture::kVulkanVariable, "1", Place::kAlone});
  return settings;
}

// In the machine's own time, so that it is the same for every process that the command starts.
void set_window(RecordingRequest& request) {
  auto& variables = request.child.variables;
  const int64_t from_ns = now_ns() + request.delay_ns;
  if (request.delay_ns > 0 || request.duration_ns)
    variables[capture::kWindowVariable] =
        std::to_string(from_ns) + (request.duration_ns ? ":" + std::to_string(from_ns + *request.duration_ns) : "");
}

std::filesystem::path find_recorder_named(const std::string& file_name) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::path here = fs::path(os::own_program()).parent_path();
  const char* chosen = std::getenv("OPSCOPE_RECORDER");
  const auto candidates = chosen ? std::vector<fs::path>{chosen}
                                 : std::vector{here / file_name, here / OPSCOPE_RECORDER_FROM_BIN / file_name};
  for (const fs::path& candidate : candidates) {
    if (fs::is_regular_file(candidate, ignored)) return fs::canonical(candidate);
  }
  throw base::system_failure("cannot find the recorder at " + candidates.back().lexically_normal().string() +
                             "; install opscope again, or set OPSCOPE_RECORDER to the path of " + file_name);
}

Recorded run_unrecorded(const CaptureFile& file, const Child& child) {
  return {"",
          "cannot write " + file.path() + " (" + std::strerror(file.error()) +
              "), so the program ran without being recorded",
          run_to_end(child)};
}

void add_first_chunk(CaptureFile& file, const RecordingRequest& request) {
  file.append([&](capture::ChunkBuilder& chunk) {
    add_run_facts(chunk,
                  privacy::Redactor(request.more_settings).command(request.child.command, os::is_executable_file),
                  request.roofs);
    for (const std::string& variable : request.variables)
      chunk.add(capture::Property{capture::property::kVariable, variable});
    if (const Stacks stacks = request.observer.stacks; stacks != Stacks::kOff)
      chunk.add(capture::Property{capture::property::kStacks, stacks == Stacks::kDense ? "dense" : "sparse"});
    for (const std::string& name : request.experiments)
      chunk.add(capture::Property{capture::property::kExperiment, name});
  });
}

}  // namespace opscope::launch
