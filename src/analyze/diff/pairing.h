// Decides which part of each capture is compared with which.
#pragma once

#include "analyze/diff/diff.h"

namespace opscope::analyze {

// One phase of one context or llama-bench test, as found in every capture of both sides.
struct Pairing {
  Phase phase = Phase::kDecode;
  std::string test;                                     // empty if the runs have one context
  std::vector<std::pair<StageKey, DepthRange>> stages;  // one in each of A's captures, then in each of B's
  std::string depths;

  std::string name() const { return test.empty() ? phase.name() : phase.name() + " (" + test + ")"; }
};

// Also notes what could not be paired, or not at equal depths.
std::vector<Pairing> pair_stages(const std::vector<const DiffInput*>& inputs, std::vector<table::Note>& notes);

}  // namespace opscope::analyze
