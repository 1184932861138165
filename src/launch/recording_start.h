// What a recording begins with, on this machine or on another.
#pragma once

#include <filesystem>

#include "launch/capture_file.h"
#include "launch/recording.h"

namespace opscope::launch {

constexpr const char* kDataFolder = "share";  // beside the recorder

constexpr const char* kWriterWasKilled = "the process capture-writer was killed, so nothing after that was recorded";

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

// Adds the variable for its delay and duration.
void set_window(RecordingRequest& request);

// Beside the command, or where it is installed. Throws if there is none.
std::filesystem::path find_recorder_named(const std::string& file_name);

void add_first_chunk(CaptureFile& file, const RecordingRequest& request);
// For when that chunk has found no room.
Recorded run_unrecorded(const CaptureFile& file, const Child& child);

}  // namespace opscope::launch
