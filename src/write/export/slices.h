// A run as trace viewers want it: lanes on which slices nest and never partly overlap.
#pragma once

#include "analyze/profile.h"
#include "analyze/table.h"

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
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  uint32_t label = 0;
  uint32_t lane = 0;
  uint32_t op = model::kNone;    // for an op with timed kernels, and for those
  uint32_t flow = model::kNone;  // that ends here

  int64_t end_ns() const { return start_ns + duration_ns; }
};

struct Lane {
  std::string name;
  uint32_t process = 0;
};

struct Series {
  std::string name;
  uint32_t process = 0;
  bool in_bytes = false;
  std::vector<model::CounterSample> samples;
};

struct Slices {
  std::vector<Label> labels;
  std::vector<Lane> lanes;
  std::vector<Slice> slices;                   // by lane, then with each before those within it
  std::multimap<uint32_t, uint32_t> launches;  // from a slice to the flows that begin there
  std::vector<Series> counters;
};

Slices slices_of(const analyze::Profile& profile);
std::vector<Series> counters_of(const model::Trace& trace);

// Positive, and unlike any other process's.
int32_t pid_of(const model::Trace& trace, uint32_t process);
std::string process_name(const model::Trace& trace, uint32_t process);

}  // namespace opscope::write
