#include "analyze/step_times.h"

#include <algorithm>
#include <utility>

namespace opscope::analyze {

StepTimes step_times_of(const Profile& profile, const std::function<std::string(const OpTotal&)>& name_of) {
  StepTimes times;
  std::map<std::string, size_t> known;
  std::vector<size_t> column_of_total;
  for (const OpTotal& total : profile.totals) {
    const std::string name = name_of(total);
    if (!name.empty() && known.try_emplace(name, known.size()).second) times.names.push_back(name);
    column_of_total.push_back(name.empty() ? SIZE_MAX : known[name]);
  }
  if (times.names.empty()) return times;

  const model::Split* current = nullptr;
  std::vector<double>* row = nullptr;
  double tokens = 1;
  profile.for_each_op([&](uint32_t total, const model::Span& op, Weight /*weight*/, const model::Split& split) {
    if (column_of_total[total] == SIZE_MAX) return;
    if (std::exchange(current, &split) != &split) {
      const uint32_t step = profile.timeline.step_of[split.span];
      row = &times.of_step.try_emplace(step, times.names.size()).first->second;
      tokens = static_cast<double>(std::max<int64_t>(profile.timeline.steps[step].tokens.value_or(1), 1));
    }
    (*row)[column_of_total[total]] += static_cast<double>(op.duration_ns) / tokens;
  });
  for (const model::Split& split : profile.trace.splits) {
    if (!split.has_ops) times.of_step.erase(profile.timeline.step_of[split.span]);
  }
  return times;
}

}  // namespace opscope::analyze
