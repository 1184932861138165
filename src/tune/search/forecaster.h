// Predicts a search's candidates from a capture of its baseline.
#pragma once

#include <memory>

#include "analyze/predict/predictor.h"
#include "tune/search/space.h"

namespace opscope::tune {

// The dimensions whose effect can be predicted: placement, the KV cache's types and the batch size.
std::vector<size_t> foreseen_dimensions(const Space& space);

class Forecaster {
 public:
  // `objective` is `decode` or `prefill`. `roofs` are this machine's.
  Forecaster(const Space& space, const std::string& capture, const std::string& objective,
             const std::vector<model::Roof>& roofs);

  Forecast forecast(const Candidate& candidate);

 private:
  const Space& space_;
  analyze::Profile profile_;
  std::unique_ptr<analyze::Predictor> predictor_;  // null if the capture lacks the objective's phase
};

}  // namespace opscope::tune
