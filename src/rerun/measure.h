// Times a case on one build, or on two that take turns.
//
// The same op runs a few percent faster in one process than in the next, by where its memory happens to lie. So each
// build gets several fresh processes, and the intervals are over those, and not over the calls within one.
#pragma once

#include "base/statistics.h"
#include "rerun/cases.h"
#include "rerun/ggml_build.h"

namespace opscope::rerun {

struct Build {
  std::string name;  // for messages
  Libraries libraries;
};

// How far two results are apart.
struct Agreement {
  double error =
      0;  // the normalised mean squared error: the sum of the squared differences over that of the first's values
  bool holds = false;
};
// `sums_products` allows for more, since builds may round a product's inputs differently.
Agreement compare_results(std::span<const float> first, std::span<const float> second, bool sums_products);

struct Timing {
  base::Interval call_ns;
  std::string hardware;
  std::string version;
  bool lacks_repacking = false;
};

struct Measurement {
  std::vector<Timing> of_build;
  // With two builds.
  std::optional<base::Interval> speedup;  // the first's time over the second's
  std::optional<Agreement> agreement;
};

// For each case and build.
struct Effort {
  uint32_t processes = 5;  // at least 2
  int64_t time_ns = 1'500'000'000;
};

// Throws if a build cannot run the case, and names that build.
Measurement measure(const analyze::Profile& profile, const Case& chosen, const std::vector<Build>& builds,
                    Effort effort, const std::function<void(double)>& progress);

}  // namespace opscope::rerun
