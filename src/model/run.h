// What was run, on what, and how it ended.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "base/text.h"
#include "model/ids.h"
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
  ProcessId process = 0;
  std::optional<int64_t> others_cpu_ns = {};  // of other programs, on the cores that this one may use
};

struct Process {
  uint32_t pid = 0;
  std::vector<std::string> command;
  std::vector<std::string> variables;
  bool ended = false;
  uint64_t key = 0;  // by which its capture knows it

  // Without its folder.
  std::string program() const { return command.empty() ? "" : std::string(base::program_name_of(command[0])); }
  // `ollama serve`, or the runner that it starts for a model.
  bool is_ollama() const { return program().starts_with("ollama"); }
  bool is_server() const {
    return is_ollama() || program().find("server") != std::string::npos ||
           (command.size() > 1 && command[1] == "serve");
  }
};

struct Device {
  std::string backend;
  std::string description;
  int64_t free_bytes = 0;  // the least seen, each time after the program's own allocations
  int64_t total_bytes = 0;
};

// Something that makes a run's figures mean less than they seem to.
struct Caveat {
  enum class Kind : uint8_t {
    kNote,      // what is missing or uncertain
    kWarning,   // what went wrong, which a report shows as a finding
    kFallback,  // a line in which the program admits to computing elsewhere. Its id is the line without its digits
    kNoGpu,     // the same, but it is all that a GPU build says on a machine without one
  };

  std::string id;
  std::string text;
  std::string advice = {};
  int64_t cost_ns = 0;
  Kind kind = Kind::kWarning;

  bool is_fallback_line() const { return kind == Kind::kFallback || kind == Kind::kNoGpu; }
};

namespace warning {
constexpr std::string_view kUnfinishedRun = "unfinished-run";
constexpr std::string_view kBackendFallback = "backend-fallback";
constexpr std::string_view kNotFinite = "not-finite";
// Ends the log that a gate keeps of a run that failed.
constexpr std::string_view kFailedRunLine = "opscope: the run failed:";
}  // namespace warning

// How a file that holds no command introduces itself.
struct Description {
  std::string title;
  std::string setup;                            // the model, hardware and versions, in one line
  std::map<std::string, std::string> settings;  // that all of its phases share
};

// A sum over the part of a capture that was dropped to keep it within its limit on disk.
struct EarlierTotal {
  std::string kind;  // "requests", "phase", or the kind of a report's row, such as "op"
  std::string name;
  std::string backend;
  int64_t count = 0;  // of requests, graphs or calls
  int64_t tokens = 0;
  int64_t total_ns = 0;

  auto key() const { return std::tie(kind, name, backend); }
};

struct Run {
  std::string source;  // the tool that recorded it. It is shown, and never asked about
  std::optional<Description> description;
  // Whether the file accounts for every moment, so that time without an op is known to have had none. A log or another
  // profiler's trace holds only what that tool chose to time.
  bool covers_all_time = true;
  std::vector<std::string> command;
  std::map<std::string, std::string> versions;
  // Build ids by name: of the program and the libraries that compute, and of those that the user preloaded.
  std::map<std::string, std::string> builds;
  std::map<std::string, std::string> preloads;
  std::set<std::string> frameworks;  // such as PyTorch, where no ggml was loaded
  List<Process> processes;
  std::vector<Device> devices;
  std::vector<Roof> roofs;
  size_t given_roofs = 0;  // how many of them, at the end, are the user's
  bool is_from_windows = false;
  bool has_dense_stacks = false;  // all threads were sampled, and not only those that compute graphs
  std::string cpu;
  std::string unused_instructions;  // that the CPU has and the program was built without
  int64_t cores = 0;
  int64_t memory_bytes = 0;
  int64_t wall_ns = 0;
  uint64_t id = 0;                       // the same in a capture's copies, and as it grows; 0 for a file that has none
  std::optional<int64_t> start_unix_ms;  // the calendar's time at 0 ns
  std::optional<int> exit_status;
  std::string why_incomplete;           // empty for a complete run
  std::map<std::string, int64_t> lost;  // by cause; no entry is 0
  std::vector<Caveat> caveats;
  std::vector<EarlierTotal> earlier_totals;
  std::set<std::string> experiments;  // by their flags, without the dashes

  void count_lost(const std::string& cause, int64_t count) {
    if (count > 0) lost[cause] += count;
  }
  // Only the first of each kind and id is kept.
  void add_caveat(Caveat caveat) {
    if (!has_caveat(caveat.kind, caveat.id)) caveats.push_back(std::move(caveat));
  }
  void add_note(std::string_view id, std::string_view text) {
    add_caveat({std::string(id), std::string(text), "", 0, Caveat::Kind::kNote});
  }
  bool has_caveat(Caveat::Kind kind, std::string_view id) const {
    return std::ranges::any_of(caveats, [&](const Caveat& it) { return it.kind == kind && it.id == id; });
  }
  std::vector<Caveat> caveats_of(Caveat::Kind kind) const {
    std::vector<Caveat> chosen;
    std::ranges::copy_if(caveats, std::back_inserter(chosen), [&](const Caveat& it) { return it.kind == kind; });
    return chosen;
  }
};

}  // namespace opscope::model
