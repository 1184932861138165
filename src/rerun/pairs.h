// Times ops in their recorded and their changed form, for a prediction.
#pragma once

#include <chrono>

#include "analyze/predict/predictor.h"
#include "rerun/ggml_build.h"

namespace opscope::rerun {

// In order, and each only if it can be expected to end within `allowed` from now. A pair that is left out, or that
// crashes its worker, has no times.
std::vector<analyze::PairTimes> time_pairs(const model::Catalog& catalog, std::span<const analyze::OpPair> pairs,
                                           const Libraries& libraries, std::chrono::milliseconds allowed);

}  // namespace opscope::rerun
