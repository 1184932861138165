// Times that a file gives without their starts: the totals of phases and of ops, and stacks.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/graph.h"

namespace opscope::model {

// A log times some stretches more than once. Only its phases add up.
enum class PhaseRole : uint8_t {
  kPhase,
  kWhole,  // encloses phases, as a total does
  kPart,   // lies within a phase
};

// All runs of one timed part of a log, or one test of llama-bench.
struct PhaseTotal {
  std::string name;      // as printed: `prompt eval`, `decode_first_stage`, `tg128 @ d4096`
  std::string settings;  // what tells it from others of its name, such as `ngl=99 fa=1`
  PhaseRole role = PhaseRole::kPhase;
  uint32_t parent = kNone;
  int64_t total_ns = 0;  // for llama-bench, of its mean repetition; 0 if the log gives only a rate
  int64_t runs = 1;      // that `total_ns` and `tokens` cover
  std::optional<int64_t> tokens;
  std::optional<double> tokens_per_second;
  std::optional<double> tokens_per_second_deviation;
  std::vector<int64_t> samples_ns;  // each run or repetition, where the file gives them
  // A server times each request by itself, and counts an answer's first token although the prompt's batch gave it.
  bool is_per_request = false;
  bool overlaps_others = false;  // so that its rate is not the server's total
  int64_t first_tokens = 0;
  bool is_of_graphs = false;  // each of its runs is a graph of the timeline

  // Of one request, as a capture would give it.
  std::optional<double> rate_per_request() const {
    if (!is_per_request || !tokens || total_ns <= 0) return tokens_per_second;
    return 1e9 * static_cast<double>(*tokens - first_tokens) / static_cast<double>(total_ns);
  }
};

// What a log says of one model's speculation.
struct DraftTotal {
  std::string model;  // empty if the log has one
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;
};

// Runs of one op whose starts the file does not give.
struct OpTally {
  GroupId group = 0;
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

}  // namespace opscope::model
