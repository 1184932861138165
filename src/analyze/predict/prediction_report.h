// Predictions as tables.
#pragma once

#include "analyze/predict/predictor.h"

namespace opscope::analyze {

struct PredictionReportOptions {
  bool is_ranking = false;
  std::string why_not_measured;                           // if no op could be run here
  std::map<std::string, std::set<std::string>> unranked;  // the changes that have no number, by the reason
  // For each prediction that was tried: its measured rate over that of the unchanged command.
  std::map<const Prediction*, double> measured_speedups;
};

Report prediction_report(const Profile& profile, std::span<const Prediction> predictions,
                         const PredictionReportOptions& options);

}  // namespace opscope::analyze
