#include "analyze/summing/make_profile.h"

#include <atomic>
#include <utility>

#include "analyze/layout/shown_spans.h"
#include "analyze/phases/program_phases.h"
#include "analyze/pieces/pipeline.h"
#include "analyze/profile/has.h"
#include "analyze/serving/logged_requests.h"
#include "analyze/serving/request_finder.h"
#include "analyze/summing/device_merger.h"
#include "analyze/summing/observation_merger.h"
#include "analyze/summing/op_merger.h"
#include "analyze/summing/span_summer.h"

namespace opscope::analyze {
namespace {

using model::kNone;

// Up to this many ops and spans, each duration is kept, at 4 bytes, and percentiles are exact. So they are in one
// piece.
constexpr size_t kMostExactDurations = 2'000'000;
constexpr size_t kMostRequests = 10'000;

// All that can be worked out from one piece alone.
struct PieceSums {
  OpSums ops;
  std::vector<TimeBudget> step_budgets;
  std::vector<LongRun> longest_runs;
  PieceOutline outline;
  ObservationSums observations;
  DeviceSums devices;
};

PieceOutline outline_of(const Selection& selection) {
  PieceOutline outline{{INT64_MAX, INT64_MIN}};
  for (const ShownSpan& shown : shown_spans_of(selection)) {
    (shown.level == Level::kOutline ? outline.outline_spans : outline.detail_spans) += room_for(shown);
    outline.time = {std::min(outline.time.from_ns, shown.span->start_ns),
                    std::max(outline.time.until_ns, shown.span->end_ns())};
  }
  return outline;
}

PieceSums sum_piece(const Selection& selection, const Wanted& wanted) {
  return {sum_ops(selection, wanted),
          budget_steps(selection.trace, selection.timeline, selection.filter),
          longest_runs_of(selection, wanted.longest_runs),
          wanted.page_series ? outline_of(selection) : PieceOutline(),
          ObservationSums(selection),
          DeviceSums(selection)};
}

}  // namespace

class ProfileBuilder {
 public:
  explicit ProfileBuilder(const Wanted& wanted)
      : wanted_(wanted), requests_(wanted.all_requests ? SIZE_MAX : kMostRequests) {}

  void add(const Selection& selection, PieceSums& sums) {
    merger_.start_piece(selection.piece);
    if (!profile_) profile_.emplace(merger_.catalog()).filter = selection.filter;
    Profile& profile = *profile_;
    if (!selection.stages.empty()) {
      const bool follows_another = durations_ > 0;
      durations_ += selection.trace.ops.size();
      for (uint32_t span = 0; span < selection.trace.spans.size(); ++span) durations_ += selection.owns(span) ? 1 : 0;
      if (follows_another && durations_ > kMostExactDurations) is_past_exact_ = true;
    }
    profile.has_exact_percentiles = !is_past_exact_;
    if (!profile.has_exact_percentiles) sums.ops.condense();
    profile.survey.add(selection);
    number_contexts(selection, profile);
    const std::vector<uint32_t> stages = merged_stages(selection, profile);
    add_steps(selection, stages, sums, profile);
    spans_.add(selection, stages, profile);
    profile.pieces.emplace_back(sums.outline).cohorts = ops_.add(selection, stages, sums.ops, profile);
    devices_.add(sums.devices, stages, profile.pieces.back().cohorts);
    observations_.add(selection, stages, sums.observations, profile);
    requests_.add(selection.trace, selection.timeline, selection.filter);
    std::ranges::move(sums.longest_runs, std::back_inserter(profile.longest_runs));
    keep_longest(profile.longest_runs, wanted_.longest_runs);
    if (selection.trace.is_last_piece) add_scopes(selection, stages, profile);
    merger_.end_piece();
  }

  // For a later piece's sums, which another thread can then condense while it waits for its turn.
  bool is_past_exact() const { return is_past_exact_; }

  // The reading stops soon after the window, and a request that began within it may go on for minutes.
  void follow_requests(const model::PieceReader& next, TimelineBuilder timelines) {
    for (bool is_last = false; !is_last && requests_.awaits_more();) {
      const std::shared_ptr<const model::Trace> piece = next().decode(false);
      const Timeline timeline = timelines.build(*piece);
      requests_.add(*piece, timeline, profile_->filter);
      is_last = piece->is_last_piece;
    }
  }

  Profile finish() {
    Profile& profile = profile_.value();
    close_step(profile);
    spans_.finish(profile);
    ops_.finish(profile);
    devices_.finish(profile);
    profile.requests = requests_.finish();
    profile.logged_requests = requests_in_logs(profile.catalog.server_logs);
    const int64_t end_ns = std::max(profile.catalog.run.wall_ns, last_step_end_ns_);
    profile.outside_steps_ns = profile.filter.clipped_ns(0, end_ns) - steps_.length();
    add_up_rows(profile);
    share_out_wall_time(profile);
    return std::move(profile);
  }

 private:
  void number_contexts(const Selection& selection, Profile& profile) const {
    profile.context_numbers.resize(profile.catalog.contexts.size());
    for (uint32_t context = 0; context < selection.trace.contexts.size(); ++context) {
      const uint32_t number = selection.timeline.number_of(context);
      if (number != 0) profile.context_numbers[merger_.merged(model::ContextId(context))] = number;
      profile.used_contexts = std::max(profile.used_contexts, number);
    }
  }

  std::vector<uint32_t> merged_stages(const Selection& selection, Profile& profile) {
    std::vector<uint32_t> stages;
    for (const auto& [context, phase] : selection.stages) {
      const auto [entry, is_new] = stages_.try_emplace({merger_.merged(context), phase}, profile.stages.size());
      if (is_new) profile.stages.push_back({merger_.merged(context), phase});
      stages.push_back(entry->second);
    }
    return stages;
  }

  void add_steps(const Selection& selection, const std::vector<uint32_t>& stages, PieceSums& sums, Profile& profile) {
    const model::Trace& trace = selection.trace;
    const Filter& filter = selection.filter;
    std::vector<size_t> names;
    for (const std::string& name : sums.ops.op_names) {
      names.push_back(op_names_.try_emplace(name, profile.op_names.size()).first->second);
      if (names.back() == profile.op_names.size()) profile.op_names.push_back(name);
    }
    std::vector<int64_t> progress_ns;
    for (const model::Mark& mark : trace.marks) {
      if (mark.kind == model::MarkKind::kProgress) progress_ns.push_back(mark.time_ns);
    }
    profile.has_progress_marks = profile.has_progress_marks || !progress_ns.empty();
    for (size_t index = 0; index < selection.timeline.steps.size(); ++index) {
      const Step& step = selection.timeline.steps[index];
      if (!step.is_own) continue;
      steps_.add(std::max(step.start_ns, filter.from_ns), std::min(step.end_ns, filter.until_ns));
      last_step_end_ns_ = std::max(last_step_end_ns_, step.end_ns);
      if (selection.stage_of_step[index] == kNone) continue;
      Stage& stage = profile.stages[stages[selection.stage_of_step[index]]];
      if (stage.total_ns == 0) stage.process = trace.tracks[trace.spans[step.span].track].process;
      std::optional<OpsOfStep>& ops = sums.ops.of_step[index];
      if (ops && !names.empty()) {
        std::vector<double> renamed(profile.op_names.size());
        for (size_t name = 0; name < ops->ns_by_name.size(); ++name) renamed[names[name]] = ops->ns_by_name[name];
        ops->ns_by_name = std::move(renamed);
      }
      const StepSample sample{0,
                              step.start_ns,
                              step.duration_ns(),
                              step.tokens,
                              step.depth,
                              sums.step_budgets[index],
                              step.is_early,
                              std::move(ops)};
      if (add_to_listed_steps(step, trace.spans[step.span].duration_ns, progress_ns, profile) && open_step_) {
        open_step_->second.extend(sample);
      } else {
        close_step(profile);
        open_step_.emplace(stages[selection.stage_of_step[index]], sample);
      }
      stage.total_ns += filter.clipped_ns(step.start_ns, step.end_ns);
      stage.budget.add(sums.step_budgets[index]);
      if (step.marked) profile.marked_phases[*step.marked].graphs += step.graphs;
      // A step that the time range cuts counts on the side where most of it lies.
      if (!filter.admits_time(step.start_ns + step.duration_ns() / 2)) continue;
      stage.graphs += step.graphs;
      add_tokens(step, stage);
      if (step.batch != kNone && trace.calls[step.batch].kind == model::CallKind::kCreateContext)
        profile.context_set_up_ns += step.duration_ns();
    }
    steps_.end_batch();
  }

  static void add_tokens(const Step& step, Stage& stage) {
    const bool is_known = !stage.has_unknown_tokens() && (step.tokens || !step.computed_tokens);
    if (step.tokens) stage.tokens = stage.tokens.value_or(0) + *step.tokens;
    if (step.computed_tokens) stage.computed_tokens = stage.computed_tokens.value_or(0) + *step.computed_tokens;
    if (!is_known) stage.tokens.reset();
    stage.drafting_ns += step.drafting_ns;
  }

  void close_step(Profile& profile) {
    if (!open_step_) return;
    StepSeries& series = profile.stages[open_step_->first].steps;
    series.add(std::move(open_step_->second), wanted_.page_series);
    if (!profile.has_exact_percentiles) series.durations_ns.condense();
    open_step_.reset();
  }

  // With guidance a sampling step has several graphs, and ends where the program reports progress. A network that was
  // cut has several too. Returns whether the graph belongs to the step or tile before it.
  bool add_to_listed_steps(const Step& step, int64_t own_ns, const std::vector<int64_t>& progress_ns,
                           Profile& profile) {
    const bool was_cut = std::exchange(follows_partial_graph_, step.is_partial);
    const bool has_same_phase = open_step_ && profile.stages[open_step_->first].phase == step.phase;
    if (has::stated_runs(profile) && step.graphs > 0)
      profile.listed_steps.push_back({step.phase, step.start_ns, own_ns, step.graphs});
    if (step.marked || (step.phase != sampling_ && step.phase != vae_)) return was_cut && has_same_phase;
    std::vector<ListedStep>& steps = profile.listed_steps;
    const auto reports_before = [&](int64_t ns) { return std::ranges::lower_bound(progress_ns, ns); };
    const bool continues = has_same_phase && !steps.empty() &&
                           (was_cut || (step.phase == sampling_ && profile.has_progress_marks &&
                                        reports_before(steps.back().start_ns) == reports_before(step.start_ns)));
    if (!continues) steps.push_back({step.phase, step.start_ns});
    steps.back().total_ns += step.duration_ns();
    steps.back().graphs += step.graphs;
    return continues;
  }

  void add_scopes(const Selection& selection, const std::vector<uint32_t>& stages, Profile& profile) const {
    profile.scopes = sum_scopes(selection);
    for (const auto& [stage, ns] : profile.scopes.compile_between_kernels_ns)
      profile.stages[stages[stage]].compile_between_kernels_ns = ns;
    if (wanted_.nested_stacks) profile.nested_stacks = nested_stacks_of(selection);
  }

  static void add_up_rows(Profile& profile) {
    for (uint32_t index = 0; index < profile.copies.size(); ++index)
      profile.stages[profile.copies[index].stage].copies.push_back(index);
    for (Stage& stage : profile.stages) {
      if (!profile.catalog.run.covers_all_time) {
        // Shares are then of what the file does cover.
        for (const uint32_t index : stage.totals)
          stage.rows_ns += profile.totals[index].total_ns - profile.totals[index].nested_ns;
        for (const uint32_t index : stage.copies) stage.rows_ns += profile.copies[index].total_ns;
      } else if (profile.counts_in_rows(stage)) {
        stage.rows_ns = static_cast<double>(stage.total_ns);
      }
      profile.rows_ns += stage.rows_ns;
    }
    const bool launches = std::ranges::any_of(profile.catalog.groups, &model::OpGroup::is_launched);
    if (profile.survey.device_backends.empty() || !(launches || profile.survey.ops_nest)) return;
    double device_ns = 0;
    for (const OpTotal& total : profile.totals) device_ns += total.on_device ? total.total_ns : 0;
    for (const CopyTotal& total : profile.copies) device_ns += total.total_ns;
    profile.device_rows_ns = device_ns;
  }

  const Wanted& wanted_;
  const Phase sampling_{kSamplingPhase};
  const Phase vae_{kVaePhase};
  CatalogMerger merger_;
  SpanSummer spans_{merger_};
  OpMerger ops_{merger_};
  DeviceMerger devices_{merger_};
  ObservationMerger observations_{merger_};
  RequestFinder requests_;
  std::optional<Profile> profile_;
  std::map<std::pair<uint32_t, Phase>, uint32_t> stages_;  // by context and phase
  std::map<std::string, size_t> op_names_;
  std::optional<std::pair<uint32_t, StepSample>> open_step_;  // with its stage; the next graph may belong to it
  bool follows_partial_graph_ = false;
  base::Coverage steps_;
  int64_t last_step_end_ns_ = 0;
  size_t durations_ = 0;
  std::atomic<bool> is_past_exact_ = false;
};

Profile make_profile(const model::Source& source, const Filter& filter, const Wanted& wanted) {
  ProfileBuilder builder(wanted);
  const auto start = [&](const Selection& selection, size_t /*number*/) -> std::function<void()> {
    const auto sums = std::make_shared<PieceSums>(sum_piece(selection, wanted));
    if (builder.is_past_exact()) sums->ops.condense();
    return [&builder, &selection, sums] { builder.add(selection, *sums); };
  };
  TimelineBuilder timelines;
  const model::PieceReader after_window =
      work_through(source, filter, timelines,
                   {[&](size_t /*number*/) { return wanted.ops ? Decoding::kSpansAndOps : Decoding::kSpans; }, start});
  if (after_window) builder.follow_requests(after_window, timelines);
  Profile profile = builder.finish();
  profile.timelines = std::move(timelines);
  return profile;
}

struct StretchSummer::State {
  const Wanted wanted = {};
  ProfileBuilder builder{wanted};
};

StretchSummer::StretchSummer() : state_(std::make_unique<State>()) {}
StretchSummer::~StretchSummer() = default;

void StretchSummer::add(const Selection& selection) {
  PieceSums sums = sum_piece(selection, state_->wanted);
  state_->builder.add(selection, sums);
}

Profile StretchSummer::finish() { return state_->builder.finish(); }

}  // namespace opscope::analyze
