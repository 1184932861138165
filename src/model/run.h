// What was run, on what, and how it ended.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/roof.h"

namespace opscope::model {

// Totals since the process began.
struct Usage {
  int64_t time_ns = 0;
  int64_t cpu_ns = 0;
  int64_t minor_faults = 0;
  int64_t major_faults = 0;
  int64_t preemptions = 0;
  int64_t peak_resident_bytes = 0;
};

struct Process {
  uint32_t pid = 0;
  std::vector<std::string> command;
  std::vector<std::string> variables;
  std::vector<Usage> usage;
  bool ended = false;
};

struct Device {
  std::string backend;
  std::string description;
  int64_t free_bytes = 0;  // the least seen, each time after the program's own allocations
  int64_t total_bytes = 0;
};

struct Note {
  std::string id;
  std::string text;
};

struct Run {
  std::string source;  // the tool that recorded it
  std::vector<std::string> command;
  std::map<std::string, std::string> versions;
  std::vector<Process> processes;
  std::vector<Device> devices;
  std::vector<Roof> roofs;
  std::string cpu;
  std::string unused_instructions;  // that the CPU has and the program was built without
  int64_t cores = 0;
  int64_t memory_bytes = 0;
  int64_t wall_ns = 0;
  std::optional<int> exit_status;
  std::string why_incomplete;           // empty for a complete run
  std::map<std::string, int64_t> lost;  // by cause; no entry is 0
  std::vector<Note> notes;
  std::set<std::string> experiments;  // by their flags, without the dashes

  void count_lost(const std::string& cause, int64_t count) {
    if (count > 0) lost[cause] += count;
  }
  void add_note(std::string_view id, std::string_view text) {
    for (const Note& note : notes) {
      if (note.id == id) return;
    }
    notes.push_back({std::string(id), std::string(text)});
  }
};

}  // namespace opscope::model
