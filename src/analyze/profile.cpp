#include "analyze/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "analyze/names.h"

namespace opscope::analyze {
namespace {

using model::kNone;

// For each op whose kernels were timed, how long none of them ran. Neighbouring kernels may overlap.
std::vector<float> gaps_between_kernels(const model::Trace& trace) {
  std::vector<float> gaps(trace.kernel_runs.empty() ? 0 : trace.ops.size());
  uint32_t op = kNone;
  int64_t busy_until_ns = 0;
  for (const model::Span& kernel : trace.kernel_runs) {
    if (std::exchange(op, kernel.parent) != kernel.parent) busy_until_ns = kernel.start_ns;
    gaps[op] += static_cast<float>(std::max<int64_t>(kernel.start_ns - busy_until_ns, 0));
    busy_until_ns = std::max(busy_until_ns, kernel.end_ns());
  }
  return gaps;
}

}  // namespace

Profile::Profile(const model::Trace& trace, const Timeline& timeline, Filter filter)
    : trace(trace), timeline(timeline), filter(std::move(filter)), totals_of_group_(trace.groups.size()) {
  find_stages();
  weigh();
  add_up_ops();
  for (uint32_t index = 0; index < trace.spans.size(); ++index) {
    const model::Span& span = trace.spans[index];
    if (span.kind != model::SpanKind::kCopy || stage_of_span(index) == kNone) continue;
    if (counts_in_rows(stages[stage_of_span(index)]) && this->filter.admits_time(span.start_ns) &&
        (!this->filter.picks_rows() || this->filter.admits(trace, trace.copies[span.subject]))) {
      copy_spans.push_back(index);
      stages[stage_of_span(index)].copy_spans.push_back(index);
    }
  }
  add_up_rows();
}

void Profile::add_up_rows() {
  for (Stage& stage : stages) {
    if (trace.imported) {
      // Another tool's file need not cover the whole run, so shares are of what it does cover.
      for (const uint32_t index : stage.totals) stage.rows_ns += totals[index].total_ns - totals[index].nested_ns;
      for (const uint32_t index : stage.copy_spans)
        stage.rows_ns += static_cast<double>(trace.spans[index].duration_ns);
    } else if (counts_in_rows(stage)) {
      stage.rows_ns = static_cast<double>(stage.total_ns);
    }
    rows_ns += stage.rows_ns;
  }
}

void Profile::find_stages() {
  step_budgets = budget_steps(trace, timeline, filter);
  std::map<std::pair<uint32_t, Phase>, uint32_t> known;
  stage_of_step.assign(timeline.steps.size(), kNone);
  for (uint32_t index = 0; index < timeline.steps.size(); ++index) {
    const Step& step = timeline.steps[index];
    if (!filter.admits(step, timeline)) continue;
    const auto [entry, is_new] = known.try_emplace({step.context, step.phase}, stages.size());
    Stage& stage = is_new ? stages.emplace_back() : stages[entry->second];
    stage_of_step[index] = entry->second;
    stage.context = step.context;
    stage.phase = step.phase;
    stage.steps.push_back(index);
    stage.total_ns += filter.clipped_ns(step.start_ns, step.end_ns);
    stage.budget.add(step_budgets[index]);
    // A step that the time range cuts counts on the side where most of it lies.
    if (!filter.admits_time(step.start_ns + step.duration_ns() / 2)) continue;
    stage.graphs += step.graphs;
    if (step.tokens) stage.tokens = stage.tokens.value_or(0) + *step.tokens;
  }
}

void Profile::weigh() {
  std::vector<uint32_t> stage_of_split;
  for (const model::Split& split : trace.splits) {
    const model::Span& span = trace.spans[split.span];
    const bool in_range = span.start_ns < filter.to_ns && span.end_ns() >= filter.from_ns;
    stage_of_split.push_back(in_range ? stage_of_span(split.span) : kNone);
  }
  weighting = weigh_splits(trace, stage_of_split);
  for (const auto& [split, weight] : trace.imported.split_weights) {
    if (weighting.weights[split].calls > 0) weighting.weights[split] = {weight.calls, weight.time};
  }
  for (const uint32_t index : weighting.untimed) {
    const model::Span& span = trace.spans[trace.splits[index].span];
    stages[stage_of_split[index]].untimed_ns[trace.splits[index].backend] +=
        filter.clipped_ns(span.start_ns, span.end_ns());
  }
}

void Profile::add_up_ops() {
  std::vector<bool> admitted(trace.groups.size(), true);
  for (size_t group = 0; filter.picks_rows() && group < admitted.size(); ++group) {
    admitted[group] = filter.admits(trace, trace.groups[group]);
  }
  const std::vector<float> kernel_gaps = gaps_between_kernels(trace);

  for (size_t index = 0; index < trace.splits.size(); ++index) {
    const Weight weight = weighting.weights[index];
    if (weight.calls == 0) continue;
    const model::Split& split = trace.splits[index];
    const uint32_t stage = stage_of_span(split.span);
    for (uint32_t i = 0; i < split.op_count; ++i) {
      const model::Span& op = trace.ops[split.first_op + i];
      if (!admitted[op.subject] || !filter.admits_time(op.start_ns)) continue;
      uint32_t found = total_of(op.subject, stage);
      if (found == kNone) {
        const std::pair entry(stage, found = static_cast<uint32_t>(totals.size()));
        totals_of_group_[op.subject].insert(std::ranges::lower_bound(totals_of_group_[op.subject], entry), entry);
        totals.push_back(
            {.group = op.subject,
             .stage = stage,
             .threads = split.threads,
             .wait_known = split.timed_threads > 0 || split.threads == 1 || op.method == model::Method::kKernelTrace,
             .on_device = split.on_device,
             .method = op.method,
             .cost = {}});
      }
      float wait_ns = kernel_gaps.empty() ? 0 : kernel_gaps[split.first_op + i];
      for (const model::ThreadTime& thread : trace.threads_of(split, i)) wait_ns += thread.wait_ns;
      OpTotal& total = totals[found];
      const auto duration_ns = static_cast<double>(op.duration_ns);
      ++total.samples;
      total.least_ns = std::min(total.least_ns, op.duration_ns);
      total.calls += weight.calls;
      total.total_ns += weight.time * duration_ns;
      total.wait_ns +=
          weight.time * std::min<double>(wait_ns / static_cast<float>(std::max(split.timed_threads, 1U)), duration_ns);
      total.experts += weight.calls * op.experts;
      if (!trace.imported.nested_ns.empty())
        total.nested_ns += static_cast<double>(trace.imported.nested_ns[split.first_op + i]);
    }
  }
  for (const model::KernelCall& call : trace.declared.kernel_calls) {
    if (const uint32_t total = total_of(call); total != kNone)
      totals[total].compile_ns += static_cast<double>(call.compile_ns);
  }

  add_tallies(admitted);

  for (uint32_t index = 0; index < totals.size(); ++index) stages[totals[index].stage].totals.push_back(index);
  for (OpTotal& total : totals) {
    if (total.tally && total.tally->is_copy) continue;
    Stage& stage = stages[total.stage];
    stage.op_ns += total.total_ns - total.nested_ns;
    stage.device_op_ns += total.on_device ? total.total_ns - total.wait_ns : 0;
    stage.op_count += group_of(total).is_launched ? 0 : total.calls;
    total.cost = cost_of(trace, group_of(total), total.experts / total.calls);
    if (total.cost) *total.cost = total.cost->times(total.calls);
  }
}

// They belong to no step, and so to no phase but the general one.
void Profile::add_tallies(const std::vector<bool>& admitted) {
  if (trace.imported.tallies.empty() ||
      (!filter.phases.empty() && std::ranges::count(filter.phases, Phase::kCompute) == 0))
    return;
  const auto stage = static_cast<uint32_t>(std::ranges::find(stages, Phase::kCompute, &Stage::phase) - stages.begin());
  if (stage == stages.size()) stages.emplace_back().graphs = trace.imported.tallied_graphs;
  for (const model::OpTally& tally : trace.imported.tallies) {
    stages[stage].total_ns += stages[stage].steps.empty() ? tally.total_ns : 0;
    if (!admitted[tally.group]) continue;
    totals.push_back({.group = tally.group,
                      .stage = stage,
                      .calls = static_cast<double>(tally.calls),
                      .total_ns = static_cast<double>(tally.total_ns),
                      .on_device = tally.on_device,
                      .method = model::Method::kImported,
                      .cost = {},
                      .tally = &tally});
  }
}

uint32_t Profile::total_of(const model::KernelCall& call) const {
  const model::Split& split = trace.splits[call.split];
  const model::Span& op = trace.ops[split.first_op];
  if (weighting.weights[call.split].calls == 0 || !filter.admits_time(op.start_ns)) return kNone;
  return total_of(op.subject, stage_of_span(split.span));
}

std::optional<int> Profile::layer_of(const model::OpGroup& group) const {
  const model::Graph& graph = trace.graphs[group.graph];
  const auto [entry, is_new] = layers_of_family_.try_emplace(graph.family);
  if (is_new) entry->second = layers_of(trace, graph);
  for (const uint32_t node : group.nodes) {
    if (entry->second[node]) return entry->second[node];
  }
  return std::nullopt;
}

bool Profile::has_several_contexts() const {
  return std::ranges::find(timeline.context_numbers, 2) != timeline.context_numbers.end();
}

std::string Profile::stage_name(const Stage& stage) const {
  const uint32_t number = timeline.number_of(stage.context);
  return number && has_several_contexts() ? fmt::format("{} of context {}", name_of(stage.phase), number)
                                          : name_of(stage.phase);
}

}  // namespace opscope::analyze
