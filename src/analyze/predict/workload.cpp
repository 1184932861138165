#include "analyze/predict/workload.h"

#include <ranges>
#include <utility>

#include "analyze/findings/cold_start.h"
#include "analyze/profile/token_time.h"

namespace opscope::analyze {
namespace {

OpWork work_of(const Profile& profile, const OpTotal& total) {
  const model::Catalog& catalog = profile.catalog;
  const model::OpGroup& group = profile.group_of(total);
  OpWork work{graph_of_op(catalog, group), catalog.strings[group.backend], total.on_device, total.threads};
  if (const Layer* layer = profile.layer_of(group); layer && layer->number) work.layer = *layer->number;
  const model::Tensor& node = main_node(catalog, group);
  if (work.layer == OpWork::kNoLayer && is_matrix_product(catalog, node)) work.layer = OpWork::kOutputLayer;
  work.is_of_experts = catalog.strings[node.op] == "MUL_MAT_ID";
  work.calls = total.calls;
  // A device's mean holds its cold calls, and a processor's the time that other programs took.
  work.call_ns =
      total.total_ns / total.calls * (attends_to_cache(catalog, group) ? 1 : profile.median_over_mean(total));
  if (profile.stages[total.stage].works_in_parallel) work.exposure = total.path_ns / total.total_ns;
  const std::optional<Cost> full = attends_to_cache(catalog, group) ? cost_of(catalog, group) : std::nullopt;
  if (full && total.cost && full->flops > 0)
    work.live_key_share = std::min(total.cost->flops / total.calls / full->flops, 1.0);
  return work;
}

// In a long run, one graph stands for many of other sizes, and has the shapes of the largest. Its ops' times are those
// of the mean batch, whose size follows from their arithmetic.
std::map<model::GraphId, int64_t> mean_batch_tokens_of(const Profile& profile, const Stage& stage) {
  const model::Catalog& catalog = profile.catalog;
  std::map<model::GraphId, int64_t> tokens_of_graph;
  for (const uint32_t index : stage.totals) {
    const OpTotal& total = profile.totals[index];
    const model::OpGroup& group = profile.group_of(total);
    const model::Graph& graph = catalog.graphs[group.graph];
    const model::Tensor& node = main_node(catalog, group);
    if (!graph.has_varying_shapes || catalog.strings[node.op] != "MUL_MAT" || !total.cost ||
        total.cost->weight_bytes == 0 || total.calls <= 0)
      continue;
    const double share =
        total.cost->flops / total.calls / std::max(cost_of(catalog, group).value_or(Cost()).flops, 1.0);
    int64_t& tokens = tokens_of_graph.try_emplace(group.graph, 1).first->second;
    tokens = std::max<int64_t>(tokens,
                               std::llround(std::min(share, 1e6) * static_cast<double>(node.shape[1] * node.shape[2])));
  }
  return tokens_of_graph;
}

void resize_to_mean_batch(const model::Catalog& catalog, int64_t tokens, OpWork& work) {
  if (work.batch_tokens == 0 || work.batch_tokens == tokens) return;
  const double elements = work.graph.tensors[0].elements();
  set_batch_tokens(catalog, work.graph, std::exchange(work.batch_tokens, tokens), tokens, Batching::kOneSequence);
  if (work.live_key_share < 1)
    work.live_key_share = std::min(work.live_key_share * elements / work.graph.tensors[0].elements(), 1.0);
}

// A host that is slow to launch, as in a cold start, keeps ops off the critical path that would still decide the time
// of a warm run. So they count at least as much as on the busiest device, or on all if those take turns.
void expose_hidden_ops(const Stage& stage, Workload& load) {
  std::map<std::string, double> ns_of_device;
  double all_ns = 1;
  double exposed_ns = 0;
  for (const OpWork& work : load.ops) {
    if (!work.on_device) continue;
    ns_of_device[work.backend] += work.calls * work.call_ns;
    all_ns += work.calls * work.call_ns;
    exposed_ns += work.calls * work.call_ns * work.exposure;
  }
  if (ns_of_device.size() < 2 || stage.devices.empty()) return;
  const bool take_turns = !stage.devices.front().is_in_tensor_split && load.graphs < 2 * load.steps;
  const double least_ns = take_turns ? all_ns : std::ranges::max(ns_of_device | std::views::values);
  for (OpWork& work : load.ops) {
    if (work.on_device && exposed_ns < least_ns) work.exposure = least_ns / all_ns;
  }
}

// Of the usual step times the steps, if the steps are alike. Cold ones then do not count.
double usual_ns(const Stage& stage, std::initializer_list<Activity> activities) {
  const auto sum_of = [&](const TimeBudget& budget) {
    double ns = 0;
    for (const Activity activity : activities) ns += static_cast<double>(budget[activity]);
    return ns;
  };
  const std::vector<StepSample>& steps = stage.steps.spread.items();
  std::vector<double> each_ns;
  for (const StepSample& step : steps) {
    if (step.tokens == steps.front().tokens) each_ns.push_back(sum_of(step.budget));
  }
  return each_ns.size() == steps.size() && steps.size() >= 3
             ? base::median(each_ns) * static_cast<double>(stage.steps.count())
             : sum_of(stage.budget);
}

}  // namespace

std::optional<double> warm_rate_of(const Stage& stage) {
  if (stage.tokens.value_or(0) == 0 || stage.total_ns == 0) return std::nullopt;
  const double mean = 1e9 * static_cast<double>(stage.tokens.value_or(0)) / static_cast<double>(stage.waited_ns());
  return stage.drafting_ns > 0 ? mean : stage.median_tokens_per_second().value_or(mean);
}

std::optional<Workload> Workload::of(const Profile& profile, uint32_t stage_index) {
  // A few of a server's odd batches may have had no sample.
  constexpr double kMostUntimedShare = 0.1;
  const Stage& stage = profile.stages[stage_index];
  double untimed_ns = 0;
  for (const auto& [backend, ns] : stage.untimed_ns) untimed_ns += static_cast<double>(ns);
  if ((stage.phase != Phase::kPrefill && stage.phase != Phase::kDecode) || stage.tokens.value_or(0) <= 0 ||
      !profile.catalog.run.covers_all_time || untimed_ns > kMostUntimedShare * static_cast<double>(stage.total_ns))
    return std::nullopt;
  Workload load{&stage, {}};
  std::map<uint32_t, int64_t> tokens_of_graph;
  const std::map<model::GraphId, int64_t> mean_tokens_of_graph = mean_batch_tokens_of(profile, stage);
  for (const uint32_t index : stage.totals) {
    const OpTotal& total = profile.totals[index];
    if (total.calls <= 0 || total.total_ns <= 0) continue;
    OpWork& work = load.ops.emplace_back(work_of(profile, total));
    const model::GraphId graph = profile.group_of(total).graph;
    const auto [tokens, is_new] = tokens_of_graph.try_emplace(graph);
    if (is_new) tokens->second = batch_tokens_of(profile.catalog, profile.catalog.graphs[graph]);
    work.batch_tokens = tokens->second;
    if (const auto mean = mean_tokens_of_graph.find(graph); mean != mean_tokens_of_graph.end())
      resize_to_mean_batch(profile.catalog, mean->second, work);
    const model::Graph& whole = profile.catalog.graphs[graph];
    const model::Tensor* matrix = whole.source(main_node(profile.catalog, profile.group_of(total)), 0);
    if (work.layer == OpWork::kOutputLayer && matrix && is_weight(profile.catalog, whole, *matrix))
      load.output_weight = plain_name(profile.catalog.strings[whole.root(*matrix).name]);
    if (work.layer != OpWork::kOutputLayer) load.layers = std::max(load.layers, work.layer + 1);
    load.cpu_threads = std::max(load.cpu_threads, total.threads);
  }
  if (load.layers == 0) return std::nullopt;
  load.tokens = stage.units();
  load.steps = static_cast<double>(stage.steps.count());
  load.graphs = static_cast<double>(std::max<int64_t>(stage.graphs, 1));
  expose_hidden_ops(stage, load);
  const double in_graphs_ns =
      usual_ns(stage, {Activity::kDeviceSplit, Activity::kHostSplit, Activity::kCopy, Activity::kInGraph});
  const bool has_cold_steps =
      in_graphs_ns + token_time_of(stage).between_graphs_ns >= static_cast<double>(stage.total_ns) - 1;
  load.gaps_ns = std::max(
      in_graphs_ns - load.ops_ns() - (has_cold_steps ? stage.cold_ns + cold_gaps_ns(profile, stage_index) : 0), 0.0);
  load.sampling_ns = usual_ns(stage, {Activity::kSampling});
  load.host_ns = load.sampling_ns + usual_ns(stage, {Activity::kInCall, Activity::kBetween});
  load.drafting_ns = static_cast<double>(stage.drafting_ns);
  for (const uint32_t index : stage.copies) {
    const CopyTotal& copy = profile.copies[index];
    if (plain_name(profile.catalog.strings[copy.copy.tensor]).ends_with(".weight")) load.upload_ns += copy.total_ns;
  }
  load.upload_ns = std::min(load.upload_ns, load.gaps_ns);
  return load;
}

double Workload::ops_ns() const {
  double ns = 0;
  for (const OpWork& work : ops) ns += work.calls * work.call_ns * work.exposure;
  return ns;
}

}  // namespace opscope::analyze
