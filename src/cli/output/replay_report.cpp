#include "cli/output/replay_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/statistics.h"
#include "bundle/attention_check.h"
#include "cli/output/terminal.h"
#include "table/units.h"
#include "tensor/raw_values.h"

namespace opscope::cli {
namespace {

using table::Cell;
using table::Unit;
using table::whole;

int64_t median_ns(const std::vector<int64_t>& times_ns) {
  return static_cast<int64_t>(base::median({times_ns.begin(), times_ns.end()}));
}

Cell sizes_cell(const std::vector<uint64_t>& sizes) {
  return table::text_or_unknown(fmt::format("{}", fmt::join(sizes, "x")));
}

table::Table steps_table(const bundle::Bundle& bundle, const Replayed& result, int64_t& total_ns) {
  table::Table table{"steps",
                     fmt::format("Steps in order, over {} runs", result.wall_ns.size()),
                     {{"name", "step"},
                      {"kernel", "", Unit::kText, table::Column::kDataOnly},
                      {"global", "global", Unit::kText, 2},
                      {"local", "local", Unit::kText, 2},
                      {"median_ns", "median", Unit::kTime},
                      {"min_ns", "least", Unit::kTime, 1},
                      {"max_ns", "most", Unit::kTime, 1},
                      {"share", "share", Unit::kShareBar}},
                     {},
                     {}};
  std::vector<std::vector<int64_t>> times_ns(result.order.size());
  for (size_t i = 0; i < times_ns.size(); ++i) {
    for (const std::vector<int64_t>& run : result.step_ns) times_ns[i].push_back(run[i]);
    total_ns += median_ns(times_ns[i]);
  }
  for (size_t i = 0; i < times_ns.size(); ++i) {
    const bundle::Step& step = bundle.steps[result.order[i]];
    const int64_t median = median_ns(times_ns[i]);
    table.rows.push_back({step.id, table::text_or_unknown(step.kernel), sizes_cell(step.global), sizes_cell(step.local),
                          median, std::ranges::min(times_ns[i]), std::ranges::max(times_ns[i]),
                          table::ratio(static_cast<double>(median), static_cast<double>(total_ns))});
  }
  return table;
}

}  // namespace

void Replayed::add_check(const bundle::Memory& memory, std::string_view expected, std::string_view actual) {
  Check& check = checks.emplace_back(Check{&memory});
  for (size_t i = 0; i < expected.size(); ++i) check.differing_bytes += expected[i] != actual[i] ? 1 : 0;
  if (check.differing_bytes == 0) return;
  check.relative_error = tensor::relative_error(tensor::from_raw(expected, is_half), tensor::from_raw(actual, is_half));
  check.has_passed = tolerance && check.relative_error <= *tolerance;
}

table::Report replay_report(const bundle::Bundle& bundle, const Replayed& result) {
  table::Table outputs{"outputs",
                       "Results",
                       {{"name", "memory"},
                        {"bytes", "size", Unit::kBytes},
                        {"differing_bytes", "bytes that differ", Unit::kCount},
                        {"relative_error", result.is_half ? "error as f16" : "error as f32", Unit::kValue},
                        {"verdict", "verdict"}},
                       {},
                       {}};
  bool is_identical = true;
  for (const Replayed::Check& check : result.checks) {
    is_identical = is_identical && check.differing_bytes == 0;
    if (!check.memory->expected && check.differing_bytes == 0) continue;
    outputs.rows.push_back({check.memory->id, whole(check.memory->bytes), check.differing_bytes,
                            table::ratio(check.relative_error, 1),
                            check.differing_bytes == 0 ? "identical"
                            : check.has_passed         ? "close"
                                                       : "differs"});
  }
  int64_t device_ns = 0;
  table::Report report;
  report.tables = {steps_table(bundle, result, device_ns), outputs};
  report.main_table = "steps";
  const int64_t wall_ns = median_ns(result.wall_ns);
  const bool is_checked = result.why_unchecked.empty();
  report.heading = {"opscope replay " + bundle.folder.string(), result.device,
                    fmt::format("{} a run · {} on the device · {}", table::format_time(static_cast<double>(wall_ns)),
                                table::format_time(static_cast<double>(device_ns)),
                                !is_checked            ? "results not checked, because " + result.why_unchecked
                                : is_identical         ? "results are the same, bit for bit"
                                : !result.has_failed() ? "results are within the tolerance"
                                                       : "results differ")};
  if (result.device != bundle.device) {
    report.notes.push_back({"other-device", fmt::format("It was captured on {}. Devices round differently, which "
                                                        "--tolerance allows for.",
                                                        bundle.device)});
  }
  if (is_checked && outputs.rows.empty()) {
    report.notes.push_back({"no-output",
                            "What was checked did not change when it was captured, so the check proves "
                            "little. Capture the kernels' first run."});
  }

  report.summary = {{"device", Cell(result.device)},
                    {"wall_ns", Cell(wall_ns)},
                    {"device_ns", Cell(device_ns)},
                    {"checked", is_checked},
                    {"identical", is_checked && is_identical},
                    {"failed", result.has_failed()}};
  return report;
}

void warn_if_no_attention(const bundle::Bundle& bundle) {
  if (bundle.attention && bundle::captured_attention_error(bundle) > 0.02) {
    tell(
        "warning: the captured output is not the attention of the captured q, k and v, as the manifest describes them; "
        "check its extents, type, layouts and scale");
  }
}

}  // namespace opscope::cli
