// The changes that might speed a run up.
#pragma once

#include "analyze/predict/predictor.h"

namespace opscope::analyze {

// The change that puts as much on the devices as fits, which is all if their room is unknown. Nothing if all is there
// already, or no more would fit.
std::optional<Change> fullest_offload(const Situation& situation);

// Each changes one thing.
std::vector<Change> candidates_for(const Predictor& predictor);

// Orders the predictions by the share of the run's time that their change saves. Of changes to one setting only the
// best stays, and none that gains nothing or does not fit.
void keep_best(std::vector<Prediction>& predictions);

}  // namespace opscope::analyze
