#include "tune/search/forecaster.h"

#include <fmt/format.h>

#include <cmath>

#include "base/text.h"
#include "flags/words.h"
#include "library/open.h"

namespace opscope::tune {
namespace {

using analyze::Change;

// Predicted memory may be this far off.
constexpr double kDoubtOfMemory = 0.03;

std::optional<int64_t> Change::*count_set_by(const std::string& flag) {
  if (base::is_among(flag, {"-ngl", "--gpu-layers", "--n-gpu-layers"})) return &Change::gpu_layers;
  if (base::is_among(flag, {"-ncmoe", "--n-cpu-moe"})) return &Change::cpu_expert_layers;
  return base::is_among(flag, {"-ub", "--ubatch-size"}) ? &Change::microbatch_tokens : nullptr;
}

const analyze::TensorType* Change::*type_set_by(const std::string& flag) {
  if (base::is_among(flag, {"-ctk", "--cache-type-k"})) return &Change::key_type;
  return base::is_among(flag, {"-ctv", "--cache-type-v"}) ? &Change::value_type : nullptr;
}

// Nothing if the program is left to choose a value, as with `-ngl auto`.
std::optional<Change> change_of(const Space& space, const Candidate& candidate) {
  constexpr double kMostCount = 1e6;
  Change change;
  for (const size_t index : foreseen_dimensions(space)) {
    if (candidate[index] == 0) continue;
    const Dimension& dimension = space.dimensions()[index];
    const std::string value = dimension.values[candidate[index]].value_or("");
    if (const auto count = count_set_by(dimension.name)) {
      const double number = flags::to_number(value).value_or(-1);
      if (number < (count == &Change::microbatch_tokens ? 1 : 0) || number > kMostCount) return std::nullopt;
      change.*count = std::lround(number);
    } else {
      const analyze::TensorType* type = model::ggml::type_named(value);
      if (!type) return std::nullopt;
      change.*type_set_by(dimension.name) = type;
    }
  }
  return change;
}

analyze::Profile profile_of(const std::string& capture, const std::vector<model::Roof>& roofs) {
  library::FilteredRun run = library::open(capture);
  library::add_measured_roofs(run, roofs);
  return library::sum_up(run, {});
}

}  // namespace

std::vector<size_t> foreseen_dimensions(const Space& space) {
  std::vector<size_t> indices;
  for (size_t index = 0; index < space.dimensions().size(); ++index) {
    const std::string& flag = space.dimensions()[index].name;
    if (count_set_by(flag) || type_set_by(flag)) indices.push_back(index);
  }
  return indices;
}

Forecaster::Forecaster(const Space& space, const std::string& capture, const std::string& objective,
                       const std::vector<model::Roof>& roofs)
    : space_(space), profile_(profile_of(capture, roofs)) {
  const auto kind = objective == "decode" ? analyze::Phase::kDecode : analyze::Phase::kPrefill;
  for (uint32_t stage = 0; stage < profile_.stages.size(); ++stage) {
    if (profile_.stages[stage].phase.kind() == kind) predictor_ = std::make_unique<analyze::Predictor>(profile_, stage);
  }
}

Forecast Forecaster::forecast(const Candidate& candidate) {
  const std::optional<Change> change = change_of(space_, candidate);
  if (!change || !predictor_ || predictor_->situations().empty()) return {};
  const analyze::Prediction prediction = predictor_->predict({&*change, 1}).front();
  Forecast forecast;
  if (const auto& rate = prediction.rate)
    forecast.log_cost = base::Interval{-std::log(rate->value), -std::log(rate->high), -std::log(rate->low)};
  // The processor's memory is no hard limit, since a mapped model can be paged.
  for (const analyze::MemoryNeed& need : prediction.memory) {
    if (need.backend != "CPU" && need.room_bytes && need.total_bytes() > (1 + kDoubtOfMemory) * *need.room_bytes)
      forecast.why_it_cannot_run =
          fmt::format("it is predicted to need {:.0f} MiB on {}, which has room for {:.0f}",
                      need.total_bytes() / (1 << 20), need.backend, *need.room_bytes / (1 << 20));
  }
  return forecast;
}

}  // namespace opscope::tune
