// What a recording begins with, on this machine or on another.
#pragma once

#include <filesystem>

#include "launch/capture_file.h"
#include "launch/recording.h"

namespace opscope::launch {

constexpr const char* kDataFolder = "share";  // beside the recorder

// What is added to a variable, whose parts are separated by colons.
struct AddedSetting {
  std::string variable;
  std::string value;
  enum class Place : uint8_t { kFirst, kLast, kAlone } place;
  std::string when_unset = {};  // what the variable means if it is empty

  std::string joined_to(const char* old_value) const;
};

// Those that have a program load the recorder at this path.
std::vector<AddedSetting> loading_settings(const std::filesystem::path& recorder, const RecordingRequest& request);

void add_first_chunk(CaptureFile& file, const RecordingRequest& request);

}  // namespace opscope::launch
