// What other tools' files hold that a timeline cannot: totals, a log's stages, stacks and warnings.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/graph.h"

namespace opscope::model {

// A log times some stretches more than once. Only its phases add up.
enum class StageRole : uint8_t {
  kPhase,
  kWhole,  // encloses phases, as a total does
  kPart,   // lies within a phase
};

// All runs of one stage of a log, or one test of llama-bench.
struct LoggedStage {
  std::string name;      // as printed: `prompt eval`, `decode_first_stage`, `tg128 @ d4096`
  std::string settings;  // what tells it from others of its name, such as `ngl=99 fa=1`
  StageRole role = StageRole::kPhase;
  uint32_t parent = kNone;
  int64_t total_ns = 0;  // for llama-bench, of its mean repetition; 0 if the log gives only a rate
  int64_t runs = 1;      // that `total_ns` and `tokens` cover
  std::optional<int64_t> tokens;
  std::optional<double> tokens_per_second;
  std::optional<double> tokens_per_second_deviation;
  std::vector<int64_t> samples_ns;  // each run or repetition, where the file gives them
};

// Runs of one op whose starts the file does not give.
struct OpTally {
  uint32_t group = 0;
  bool on_device = false;
  bool is_copy = false;
  int64_t calls = 0;  // 0 if not known
  int64_t total_ns = 0;
  std::optional<int64_t> least_ns;
  std::optional<int64_t> most_ns;
  std::vector<int64_t> each_ns;  // empty if only the sum is known
};

struct Stack {
  std::vector<StringId> frames;  // from the root to the leaf
  double weight = 0;             // the leaf's own
};

namespace warning {
constexpr std::string_view kUnfinishedRun = "unfinished-run";
constexpr std::string_view kBackendFallback = "backend-fallback";
constexpr std::string_view kNotFinite = "not-finite";
// Ends the log that a gate keeps of a run that failed.
constexpr std::string_view kFailedRunLine = "opscope: the run failed:";
}  // namespace warning

// Something in the file that makes its times mean less than they seem to. Each becomes a finding.
struct Warning {
  std::string id;
  std::string text;
  std::string advice;
  int64_t cost_ns = 0;
};

// A line that admits to computing elsewhere.
struct Fallback {
  std::string line;
  bool found_no_gpu = false;  // which is all that a GPU build says on a machine without one
};

// What to multiply a split's counts and times by, in a file that was exported from a sampled capture.
struct SplitWeight {
  double calls = 1;
  double time = 1;
};

struct Imported {
  std::vector<std::string> formats;             // all that the file holds; empty for a capture
  std::vector<LoggedStage> stages;              // in order of their first line
  std::map<std::string, std::string> settings;  // that all stages share
  std::vector<OpTally> tallies;
  int64_t tallied_graphs = 0;  // 0 if not known
  std::vector<Stack> stacks;
  std::optional<double> ns_per_weight;  // folded stacks do not say what they count
  std::vector<Warning> warnings;
  std::map<std::string, Fallback> fallbacks;  // by their lines without digits, so that each kind counts once
  std::vector<int64_t> nested_ns;             // for each op, the time of the ops within it; empty if ops do not nest
  std::vector<uint32_t> launches;             // for each kernel run, the span that launched it or kNone; may be empty
  std::map<uint32_t, SplitWeight> split_weights;
  std::map<uint32_t, double> result_bytes;  // of a group's mean call, where the file states it

  explicit operator bool() const { return !formats.empty(); }
};

}  // namespace opscope::model
