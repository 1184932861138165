// A run as trace viewers want it: lanes on which slices nest and never partly overlap.
#pragma once

#include "write/export/export.h"

namespace opscope::write {

struct Argument {
  std::string_view key;
  std::variant<int64_t, double, bool, std::string, std::vector<std::string>> value;
};

// What many slices share, such as all runs of one op.
struct Label {
  std::string name;
  std::string_view category;
  std::vector<Argument> arguments;
};

struct Slice {
  static constexpr uint64_t kNoId = UINT64_MAX;

  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  uint32_t label = 0;
  uint32_t lane = 0;
  uint64_t op = kNoId;    // for an op with timed kernels, and for those
  uint64_t flow = kNoId;  // that ends here

  int64_t end_ns() const { return start_ns + duration_ns; }
};

struct NamedLane {
  uint32_t lane = 0;
  std::string name;
  uint32_t process = 0;
};

// Of one piece. Lanes, ops and flows are numbered through the whole run.
struct Slices {
  std::vector<Label> labels;
  std::vector<NamedLane> new_lanes;
  std::vector<Slice> slices;                   // by lane, then with each before those within it
  std::multimap<uint32_t, uint64_t> launches;  // from a slice to the flows that begin there
};

// Whether there are lanes for what the spans imply: the time for which each thread of a CPU's team worked in each op,
// and the critical path through several devices.
enum class DerivedLanes : uint8_t { kLeftOut, kShown };

// Pieces come in order.
void for_each_piece_of_slices(const Exported& exported, DerivedLanes derived,
                              const std::function<void(const Slices&)>& visit);

}  // namespace opscope::write
