// A run, filtered and summed up once, for all tables and findings to share. Its size does not follow the run's length.
#pragma once

#include "analyze/naming/names.h"
#include "analyze/pieces/longest_runs.h"
#include "analyze/pieces/scope_sums.h"
#include "analyze/pieces/stacks.h"
#include "analyze/profile/observed.h"
#include "analyze/profile/stage.h"
#include "analyze/profile/survey.h"
#include "analyze/serving/request.h"
#include "table/report.h"
#include "table/units.h"

namespace opscope::analyze {

using namespace table;

// Like copies in one stage.
struct CopyTotal {
  static constexpr int64_t kVariousBytes = -1;

  uint32_t stage = 0;
  model::Copy copy;  // in a run with a great many sizes, its bytes may be kVariousBytes
  model::Method method = model::Method::kHostClock;
  // Of the split that they bring an input to, if any.
  model::GraphId for_graph = {};
  model::StringId for_backend{};

  double calls = 0;
  double total_ns = 0;
  double bytes = 0;
  base::Distribution durations_ns = {};
};

// Like splits in one stage. Only those that begin within the filter's time are counted.
struct SplitTotal {
  uint32_t stage = 0;
  model::StringId backend{};
  model::GraphId graph;
  model::Method method = model::Method::kHostClock;
  uint32_t threads = 0;
  bool on_device = false;
  bool as_device_graph = false;

  double calls = 0;
  double total_ns = 0;
  double copies_around_ns = 0;   // for a split on the host: of the copies between it and its neighbours
  bool was_passed_over = false;  // by the sampling of the host, in any of its calls
};

struct TaskTotal {
  double calls = 0;
  double total_ns = 0;
};

// A graph as the program built it: the splits that ran together, in order, as far as their nodes are known.
struct WholeGraph {
  struct Part {
    model::GraphId graph;
    model::StringId backend{};
  };

  uint32_t stage = 0;
  std::vector<Part> splits;
};

// One of stable-diffusion.cpp's sampling steps or VAE tiles, or a step or run that a framework's trace marks.
struct ListedStep {
  Phase phase;
  int64_t start_ns = 0;
  int64_t total_ns = 0;
  int64_t graphs = 0;
};

struct MarkedPhase {
  int64_t graphs = 0;
  double op_ns = 0;
};

// What a second pass over the run needs to know of a piece.
struct PieceOutline {
  // These three are only for the page, and are about the spans that it could show.
  model::TimeRange time = {};
  size_t outline_spans = 0;
  size_t detail_spans = 0;             // ops, their threads' times and kernels
  std::vector<uint32_t> cohorts = {};  // the profile's, for each of the piece's
};

struct Profile : NamedOps {
  explicit Profile(std::shared_ptr<const model::Catalog> its_catalog)
      : NamedOps(*its_catalog), owned_catalog(std::move(its_catalog)) {}

  const model::OpGroup& group_of(const OpTotal& total) const { return catalog.groups[total.group]; }
  // What users call a context: 1, 2, … in order of first use. 0 for one that never computed.
  uint32_t number_of(model::ContextId context) const { return context == model::kNone ? 0 : context_numbers[context]; }
  bool has_several_contexts() const { return used_contexts > 1; }
  // `decode`, or `decode of context 2` if the run has several.
  std::string stage_name(const Stage& stage) const;
  bool counts_in_rows(const Stage& stage) const { return filter.counts_in_rows(stage.phase); }
  // A warm-up's rates say nothing, unless it is all that there is.
  bool has_rates(const Stage& stage) const { return stage.is_work() || std::ranges::none_of(stages, &Stage::is_work); }
  double whole_of(bool on_device) const {
    return !device_rows_ns ? rows_ns : on_device ? *device_rows_ns : rows_ns - *device_rows_ns;
  }
  SplitCounts count_splits(bool on_device) const {
    SplitCounts all;
    for (const Stage& stage : stages) {
      const SplitCounts& own = on_device ? stage.device_splits : stage.host_splits;
      all = {all.timed + own.timed, all.estimated + own.estimated};
    }
    return all;
  }
  bool is_sampled() const { return count_splits(false).estimated + count_splits(true).estimated > 0; }
  // An op's median call against its mean one. It is 1 where calls were not timed one by one, and where they have no
  // shape or several: those may differ in size, so their median says nothing of their sum.
  double median_over_mean(const OpTotal& total) const;
  // As if the filter had admitted no other stage, as far as ops, copies and graphs go.
  Profile only(uint32_t stage) const;

  std::shared_ptr<const model::Catalog> owned_catalog;
  Filter filter;
  Survey survey;
  std::vector<uint32_t> context_numbers;
  uint32_t used_contexts = 0;

  std::vector<Stage> stages;  // in order of their first step
  // One for each op group in each stage, already filtered, and scaled where ops were sampled. Each graph has its own
  // groups, so one node may have several. A share divides their `total_ns` by `rows_ns`, or by their stage's
  // `total_ns`.
  std::vector<OpTotal> totals;
  std::vector<CopyTotal> copies;
  std::vector<SplitTotal> splits;
  std::map<std::pair<uint32_t, std::string>, TaskTotal> tasks;  // by stage, which may be kNone, and name
  std::vector<WholeGraph> whole_graphs;                         // each distinct one of each stage, once
  std::vector<ThreadTotal> threads;
  std::vector<SampleTotal> samples;
  std::map<std::string, Sensor> sensors;  // by name
  std::vector<std::string> op_names;
  std::vector<LongRun> longest_runs;
  Requests requests;
  Requests logged_requests;
  std::vector<ListedStep> listed_steps;
  bool has_progress_marks = false;
  std::map<Phase, MarkedPhase> marked_phases;
  ScopeSums scopes;
  std::optional<FlameNode> nested_stacks;

  double rows_ns = 0;  // what shares are shares of
  // A framework's ops on the host only queue work for a GPU, which does it at the same time as the host goes on. Their
  // times must not be added up, so there the GPU's ops and copies are shares of this part of `rows_ns`, and the host's
  // of the rest.
  std::optional<double> device_rows_ns;
  int64_t graph_ns = 0;           // during which any admitted graph was being computed, on any thread
  int64_t context_set_up_ns = 0;  // the part of loading that went into making contexts
  int64_t outside_steps_ns = 0;   // during which no step of any thread was under way
  std::vector<model::Weight> cohort_weights;
  // How far sampling may have moved the time of any op above 2%, as a fraction of that time, at 95% confidence. Nothing
  // if no split was passed over, or the samples are too few to tell.
  std::optional<double> sampling_error;
  bool has_exact_percentiles = true;

  std::vector<PieceOutline> pieces;
  TimelineBuilder timelines;  // as the last piece left it
};

}  // namespace opscope::analyze
