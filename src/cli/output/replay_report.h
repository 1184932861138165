// What `opscope replay` has seen, and its report.
#pragma once

#include "bundle/player.h"
#include "table/report.h"

namespace opscope::cli {

struct Replayed {
  struct Check {
    const bundle::Memory* memory;
    int64_t differing_bytes = 0;
    double relative_error = 0;  // infinite if only one side is finite
    bool has_passed = true;
  };

  std::string device;
  std::vector<size_t> order;
  std::vector<std::vector<int64_t>> step_ns;  // by run, as are the wall times
  std::vector<int64_t> wall_ns;
  bool is_half = false;
  std::optional<double> tolerance;
  std::string why_unchecked;
  std::vector<Check> checks;

  void add_check(const bundle::Memory& memory, std::string_view expected, std::string_view actual);
  bool has_failed() const { return std::ranges::count(checks, false, &Check::has_passed) > 0; }
};

table::Report replay_report(const bundle::Bundle& bundle, const Replayed& result);

// Tells the user if the captured data contradict the manifest's attention.
void warn_if_no_attention(const bundle::Bundle& bundle);

}  // namespace opscope::cli
