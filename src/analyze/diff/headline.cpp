#include "analyze/diff/headline.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

#include "analyze/summary.h"
#include "base/plural.h"
#include "base/text.h"

namespace opscope::analyze {
namespace {

// The user's own flags and variables say most. A build is named once, however many libraries it has.
std::vector<Cells> telling_differences(const Table& differences) {
  const auto rank = [](const Cells& row) {
    const auto& name = std::get<std::string>(row[0]);
    if (name.starts_with('-') || base::is_upper(name[0]) || name.starts_with("preload ")) return 0;
    return name == "program" || name == "model" || name.ends_with(" version") ? 1
           : name.starts_with("build of ")                                    ? 2
                                                                              : 3;
  };
  std::vector<Cells> rows = differences.rows;
  std::ranges::stable_sort(rows, {}, rank);
  const int best = rows.empty() ? 0 : rank(rows.front());
  std::erase_if(rows, [&](const Cells& row) { return rank(row) > best; });
  if (best > 0) rows.resize(1);
  return rows;
}

std::string label_of(const std::vector<Cells>& differences, size_t side) {
  constexpr size_t kMostShown = 2;
  std::vector<std::string> parts;
  for (const Cells& row : differences | std::views::take(kMostShown)) {
    const auto& name = std::get<std::string>(row[0]);
    const auto* value = std::get_if<std::string>(&row[1 + side]);
    parts.push_back(!value              ? "no " + name
                    : *value == "given" ? name
                                        : name + (value->starts_with('=') ? "" : " ") + *value);
  }
  const size_t others = differences.size() - parts.size();
  return fmt::format("{}{}", fmt::join(parts, ", "),
                     others > 0 ? " and " + base::count_with_noun(others, "other setting") : "");
}

std::vector<std::string> causes_among(const std::vector<Difference>& rows, const Difference& phase) {
  constexpr size_t kMostCauses = 3;
  const bool phase_changed = phase.is_beyond_noise();
  std::vector<std::string> causes;
  for (const Difference& row : rows) {
    const bool matters = (!phase_changed && row.stands_out() && row.a.value >= 0.02 * phase.a.value) ||
                         std::abs(row.by_ns()) >= std::max(0.15 * std::abs(phase.by_ns()), 0.005 * phase.a.value);
    if (causes.size() == kMostCauses || !(row.is_beyond_noise() || row.stands_out()) || !matters ||
        (phase_changed && row.by_ns() * phase.by_ns() < 0))
      continue;
    causes.push_back(
        row.is_beyond_noise()
            ? fmt::format("{} ({}{})", row.name, row.by_ns() > 0 ? "+" : "", format_time(row.by_ns()))
            : fmt::format("{} ({:+.1f}% against the rest)", row.name, 100 * row.against_rest.value().value));
  }
  return causes;
}

}  // namespace

std::vector<std::string> describe_sides(const DiffSide& a, const DiffSide& b) {
  const std::vector<Cells> differences = telling_differences(setup_differences(a.front().outline, b.front().outline));
  const std::array setups = {describe_setup(a.front().outline), describe_setup(b.front().outline)};
  std::vector<std::string> lines;
  for (size_t index = 0; index < 2; ++index) {
    const DiffSide& side = index == 0 ? a : b;
    std::string& line = lines.emplace_back(fmt::format("{}: {}", "AB"[index], side.front().run.name));
    if (side.size() > 1) line += fmt::format(" ({} runs)", side.size());
    if (!differences.empty()) line += " · " + label_of(differences, index);
    if (setups[0] != setups[1] && !setups[index].empty())
      lines.push_back(fmt::format("{} ran {}", "AB"[index], setups[index]));
  }
  if (setups[0] == setups[1] && !setups[0].empty()) lines.push_back("Both ran " + setups[0]);
  return lines;
}

std::optional<Finding> sum_up(const Difference& phase, const std::vector<Difference>& rows,
                              const std::vector<Difference>& weights, const std::string& unit) {
  const std::vector<std::string> ops = causes_among(rows, phase);
  const std::vector<std::string> of_weights = causes_among(weights, phase);
  if ((!phase.is_beyond_noise() && ops.empty() && of_weights.empty()) || phase.a.value <= 0) return std::nullopt;
  const std::string causes = fmt::format("{}", fmt::join(ops.empty() ? of_weights : ops, ", "));
  const std::string by_weight =
      ops.empty() || of_weights.empty() ? "" : fmt::format(" By weight: {}.", fmt::join(of_weights, ", "));
  if (!phase.is_beyond_noise()) {
    return Finding{"op-changed",
                   fmt::format("The time of {} is within noise, but these ops changed, per {}: {}.{}", phase.name, unit,
                               causes, by_weight),
                   "", 0};
  }
  const std::string subject =
      phase.name == "all ops" ? "the ops take" : (unit == phase.name ? "each " : "") + phase.name + " takes";
  return Finding{phase.verdict(),
                 fmt::format("In B, {} {} {}{}{}.{}", subject, format_share(std::abs(phase.by_ns()) / phase.a.value),
                             phase.by_ns() > 0 ? "more time" : "less time",
                             unit == "file" || unit == phase.name ? "" : " per " + unit,
                             causes.empty() ? "" : ", mainly through " + causes, by_weight),
                 "", std::llround(std::abs(phase.by_ns()))};
}

}  // namespace opscope::analyze
