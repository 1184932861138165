#include "analyze/tables/grouping.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyze/names.h"
#include "analyze/tables/imported.h"
#include "analyze/tables/remainders.h"
#include "analyze/tables/row_set.h"
#include "analyze/units.h"
#include "base/error.h"

namespace opscope::analyze {
namespace {

using model::Copy;
using model::OpGroup;

std::string layer_name(std::optional<int> layer) { return layer ? std::to_string(*layer) : "(no layer)"; }

std::string by_direction(const Profile& /*profile*/, const Copy& copy) { return copy_name(copy.direction); }

std::string op_and(const Profile& profile, const OpGroup& group, const std::string& detail) {
  return op_name(profile.trace, group) + " " + detail;
}

constexpr std::array<Grouping, 9> kGroupings = {{
    {"op", {[](const Profile& p, const OpGroup& g) { return op_name(p.trace, g); }, by_direction}, nullptr},
    {"tensor",
     {[](const Profile& p, const OpGroup& g) { return tensor_name(p.trace, g); },
      [](const Profile& p, const Copy& c) {
        return copy_name(c.direction) + " " + plain_name(p.trace.strings[c.tensor]);
      }},
     nullptr},
    {"weight",
     {[](const Profile& p, const OpGroup& g) {
        const std::string weight = weight_name(p.trace, g);
        return weight.empty() ? op_name(p.trace, g) : weight;
      },
      by_direction},
     nullptr},
    {"layer",
     {[](const Profile& p, const OpGroup& g) { return layer_name(p.layer_of(g)); }, by_direction, true, true},
     nullptr},
    {"shape",
     {[](const Profile& p, const OpGroup& g) { return op_and(p, g, shape_name(p.trace, g)); },
      [](const Profile& /*p*/, const Copy& c) {
        return copy_name(c.direction) + " " + format_bytes(static_cast<double>(c.bytes));
      }},
     nullptr},
    {"kernel",
     {[](const Profile& p, const OpGroup& g) {
        return g.kernels.empty() ? op_name(p.trace, g) : kernel_names(p.trace, g);
      },
      by_direction},
     rows_by_kernel},
    {"backend",
     {[](const Profile& p, const OpGroup& g) { return p.trace.strings[g.backend]; }, by_direction, false, true},
     nullptr},
    {"phase", {}, rows_by_phase},
    {"thread", {}, rows_by_thread},
}};

// What a file gives in place of each run's start and end. A spread of only some of a row's calls would mislead.
void add_tally(const model::Trace& trace, const model::OpTally& tally, Row& row) {
  if (tally.calls == 0) row.calls = NAN;
  if (tally.is_copy) row.kind = "copy";
  if (const auto bytes = trace.imported.result_bytes.find(tally.group);
      tally.is_copy && bytes != trace.imported.result_bytes.end())
    row.bytes = bytes->second * static_cast<double>(tally.calls);
  for (const int64_t ns : tally.each_ns) row.durations_ns.push_back(static_cast<float>(ns));
  row.has_untimed_calls = row.has_untimed_calls || tally.each_ns.empty();
  if (tally.least_ns) row.least_ns = std::min(row.least_ns.value_or(INT64_MAX), *tally.least_ns);
  row.most_ns = std::max(row.most_ns, tally.most_ns);
}

void add_ops(const Profile& profile, const Naming& naming, const std::function<bool(const OpTotal&)>& wanted,
             RowSet& rows) {
  constexpr size_t kLeftOut = SIZE_MAX;
  std::vector<size_t> row_of_total;
  std::map<size_t, size_t> samples_of_row;
  for (const OpTotal& total : profile.totals) {
    const OpGroup& group = profile.group_of(total);
    const std::string& backend = profile.trace.strings[group.backend];
    row_of_total.push_back(
        wanted(total) ? rows.index_of(naming.of_op(profile, group), naming.merges_backends ? "" : backend, "op")
                      : kLeftOut);
    if (row_of_total.back() == kLeftOut) continue;
    Row& row = rows[row_of_total.back()];
    row.backends.insert(backend);
    row.methods.insert(method_name(total.method, total.on_device && profile.weighting.estimated > 0));
    row.calls += total.calls;
    row.total_ns += total.total_ns - (naming.merges_nested_ops ? total.nested_ns : 0);
    if (total.wait_known) row.wait_ns = row.wait_ns.value_or(0) + total.wait_ns;
    if (group.declared || profile.trace.imported)
      row.self_ns = row.self_ns.value_or(0) + total.total_ns - total.compile_ns - total.nested_ns - total.wait_ns;
    row.add_cost(total.cost);
    if (total.tally) add_tally(profile.trace, *total.tally, row);
    samples_of_row[row_of_total.back()] += total.samples;
  }
  for (const auto& [row, samples] : samples_of_row) rows[row].durations_ns.reserve(samples);
  profile.for_each_op([&](uint32_t total, const model::Span& op, Weight weight, const model::Split& /*split*/) {
    if (row_of_total[total] != kLeftOut)
      rows[row_of_total[total]].add_sample(static_cast<float>(op.duration_ns), weight.calls);
  });
}

void add_copies(const Profile& profile, const Naming& naming, RowSet& rows) {
  for (const uint32_t index : profile.copy_spans) {
    const model::Span& span = profile.trace.spans[index];
    const Copy& copy = profile.trace.copies[span.subject];
    const std::string& backend = profile.trace.strings[copy.backend];
    Row& row = rows.find(naming.of_copy(profile, copy), backend, "copy");
    row.backends.insert(backend);
    row.methods.insert(method_name(span.method));
    row.calls += 1;
    row.total_ns += static_cast<double>(span.duration_ns);
    row.add_cost(Cost{.bytes_read = static_cast<double>(copy.bytes)});
    row.durations_ns.push_back(static_cast<float>(span.duration_ns));
  }
}

}  // namespace

void add_named_rows(const Profile& profile, const Naming& naming, const std::function<bool(const OpTotal&)>& wanted,
                    RowSet& rows) {
  add_ops(profile, naming, wanted, rows);
  add_copies(profile, naming, rows);
  if (profile.filter.picks_rows()) return;
  for (const Stage& stage : profile.stages) {
    if (!profile.counts_in_rows(stage)) continue;
    for (const Remainder& remainder : remainders_of(profile, stage)) {
      Row& row = rows.find(remainder.name, remainder.backend, "other");
      if (!remainder.backend.empty()) row.backends.insert(remainder.backend);
      row.total_ns += remainder.ns;
    }
  }
}

std::span<const Grouping> groupings() { return kGroupings; }

const Grouping& grouping_named(std::string_view key) {
  const auto* found = std::ranges::find(kGroupings, key, &Grouping::key);
  if (found == kGroupings.end()) throw base::own_bug(fmt::format("cannot group by '{}'", key));
  return *found;
}

Table rows_table(const Profile& profile, const Grouping& grouping) {
  const model::Imported& imported = profile.trace.imported;
  if (!imported.stacks.empty()) return rows_by_frame(profile);
  if (!imported.stages.empty() && (grouping.key == "phase" || imported.tallies.empty()))
    return rows_by_logged_phase(profile);
  Table table;
  if (grouping.own_table) {
    table = grouping.own_table(profile);
  } else {
    RowSet rows;
    add_named_rows(
        profile, grouping.naming, [](const OpTotal& /*total*/) { return true; }, rows);
    table = rows.to_table(std::string(grouping.key), profile.rows_ns);
  }
  table.title = fmt::format("Time by {}", grouping.key);

  std::set<uint32_t> contexts;
  for (const Stage& stage : profile.stages) {
    if (stage.context != model::kNone) contexts.insert(stage.context);
  }
  if (contexts.size() > 1 && grouping.key != "phase") {
    table.notes.push_back(fmt::format("These rows add up {} contexts. Pick one with --context N.", contexts.size()));
  }
  if (const Weighting& sampling = profile.weighting; sampling.estimated > 0 && grouping.key != "phase") {
    size_t on_devices = 0;
    for (size_t i = 0; i < sampling.weights.size(); ++i)
      on_devices += profile.trace.splits[i].on_device && sampling.weights[i].calls > 0 ? 1 : 0;
    table.notes.push_back(fmt::format("Device ops were timed in {} of {} splits, and scaled to the whole run.",
                                      format_count(static_cast<double>(on_devices)),
                                      format_count(static_cast<double>(on_devices + sampling.estimated))));
  }
  return table;
}

}  // namespace opscope::analyze
