#include "launch/recording_start.h"

#include "capture/settings.h"
#include "os/files.h"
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
      {"LD_PRELOAD", recorder, Place::kLast},
      // AddressSanitizer's runtime ends the program if any library comes before it, in case that replaces malloc. The
      // recorder replaces nothing in that way. A later option wins, so the user's own stay as they are.
      {"ASAN_OPTIONS", "verify_asan_link_order=0", Place::kFirst},
  };
  const auto mode = request.child.variables.find(capture::kGpuModeVariable);
  if (!request.experiments.empty() || (mode != request.child.variables.end() && mode->second == "off")) return settings;
  // Every version of Vulkan's loader looks for implicit layers under these folders, and puts them nearest the program.
  settings.push_back(
      {"XDG_DATA_DIRS", recorder.parent_path() / kDataFolder, Place::kLast, "/usr/local/share:/usr/share"});
  settings.push_back({capture::kVulkanVariable, "1", Place::kAlone});
  return settings;
}

void add_first_chunk(CaptureFile& file, const RecordingRequest& request) {
  file.append([&](capture::ChunkBuilder& chunk) {
    add_run_facts(chunk,
                  privacy::Redactor(request.more_settings).command(request.child.command, os::is_executable_file),
                  request.roofs);
    for (const std::string& variable : request.variables)
      chunk.add(capture::Property{capture::property::kVariable, variable});
    for (const std::string& name : request.experiments)
      chunk.add(capture::Property{capture::property::kExperiment, name});
  });
}

}  // namespace opscope::launch
