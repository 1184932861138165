#include "analyze/predict/op_times.h"

#include "base/digest.h"

namespace opscope::analyze {
namespace {

// An op with less of a stage's time is scaled, even where it could be run.
constexpr double kLeastMeasuredShare = 0.01;

// How far off a time may be, as a share of it or of its difference from the recorded one.
constexpr double kDoubtOfGpuRerun = 0.05;
constexpr double kDoubtOfCpuRerun = 0.10;
constexpr double kDoubtOfTwin = 0.03;
constexpr double kDoubtOfScaling = 0.05;
constexpr double kDoubtOfScaledDifference = 0.4;
constexpr double kDoubtOfDatasheet = 0.15;

// All that an op's time depends on. Names do not count, so that all layers share one.
std::string key_of(const OpWork& work) {
  constexpr double kLiveKeySteps = 32;
  std::string key = work.backend;
  base::append_bytes(key, work.threads);
  base::append_bytes(key, std::lround(kLiveKeySteps * std::log2(work.live_key_share)));
  for (size_t index = 0; index < work.graph.tensors.size(); ++index) {
    const model::Tensor& tensor = work.graph.tensors[index];
    const bool is_read = std::ranges::any_of(
        work.graph.tensors, [&](const model::Tensor& it) { return std::ranges::count(it.sources, index) > 0; });
    if (index >= work.graph.node_count && !is_read) continue;
    if (index < work.graph.node_count) base::append_bytes(key, tensor.op);
    base::append_bytes(key, tensor.type);
    base::append_bytes(key, tensor.shape);
  }
  return key;
}

// A CPU multiplies by one token and by several with different kernels, and only a rerun shows how those compare.
// Further tokens may be nearly free, or each may cost as much as the first. So the interval reaches to the second case.
double doubt_of_other_batch_ns(const LoneOp& before, double before_ns, const LoneOp& after, double scaled_ns) {
  if (before.on_device || after.on_device || !after.multiplies_weights || !before.cost || !after.cost ||
      before.cost->flops <= 0 || after.cost->flops <= 0 || before.cost->flops == after.cost->flops)
    return 0;
  const double proportional_ns = before_ns * after.cost->flops / before.cost->flops;
  return scaled_ns * (std::max(scaled_ns / proportional_ns, proportional_ns / scaled_ns) - 1);
}

// A batch's product is bound by its kernel, and each type of weights has its own. On a CPU, one may be twice as fast as
// another with the same arithmetic.
double doubt_of_other_kernel_ns(const LoneOp& before, const LoneOp& after, double scaled_ns) {
  constexpr double kDoubtOnGpu = 0.25;
  if (!after.multiplies_weights || !before.cost || !after.cost || is_like_matrix_times_vector(*after.cost) ||
      before.cost->weight_bytes == after.cost->weight_bytes)
    return 0;
  return scaled_ns * (after.on_device ? kDoubtOnGpu : 1);
}

}  // namespace

const LoneOp& OpTimes::op_of(const OpWork& work) {
  const auto [entry, is_new] = ops_.try_emplace(key_of(work));
  LoneOp& op = entry->second;
  if (!is_new) return op;
  op = {{catalog_.graphs.add(work.graph), catalog_.strings.intern(work.backend), {}, {}},
        work.backend,
        work.on_device,
        work.threads,
        work.live_key_share,
        {}};
  for (uint32_t node = 0; node < work.graph.node_count; ++node) {
    if (work.graph.tensors[node].does_work()) op.group.nodes.push_back(node);
  }
  if (op.group.nodes.empty()) op.group.nodes = {0};
  const model::Tensor& node = main_node(catalog_, op.group);
  const double live_keys = work.live_key_share * static_cast<double>(viewed_keys_of(catalog_, work.graph));
  op.cost = cost_of(catalog_, op.group, {0, {live_keys, live_keys * static_cast<double>(node.shape[3])}});
  if (op.cost && std::isnan(op.cost->bytes())) op.cost.reset();
  op.multiplies_weights = op.cost && op.cost->weight_bytes > 0 && is_matrix_product(catalog_, node);
  return op;
}

void OpTimes::note_recorded(const Workload& recorded) {
  for (const OpWork& work : recorded.ops) {
    const LoneOp& op = op_of(work);
    if (!op.multiplies_weights || !op.cost) continue;
    double& bytes_per_second = reached_[op.backend];
    bytes_per_second = std::max(bytes_per_second, 1e9 * op.cost->bytes() / std::max(work.call_ns, 1.0));
  }
}

void OpTimes::want(const OpWork& work, double whole_ns, double graph_bytes) {
  const LoneOp& before = op_of(*work.origin);
  const LoneOp& after = op_of(work);
  // An unchanged product on the processor shows how its speed has drifted since the run.
  if (work.is_guess || (&before == &after && (work.on_device || !after.multiplies_weights))) return;
  const double after_ns = scaling_for(nullptr).ns_of(before, work.call_ns, after).value_or(work.call_ns);
  const OpPair pair{before.backend == after.backend ? &before : nullptr, &after, work.call_ns, after_ns, graph_bytes};
  Wanted& wanted = wanted_.try_emplace({&before, &after}, Wanted{pair}).first->second;
  wanted.share += work.calls * std::max(work.call_ns, after_ns) / whole_ns;
  wanted.calls += work.calls;
  wanted.recorded_ns += work.calls * work.call_ns;
}

void OpTimes::measure(const Rerun& rerun) {
  std::vector<Wanted*> order;
  for (auto& [key, wanted] : wanted_) {
    if (wanted.share >= kLeastMeasuredShare) order.push_back(&wanted);
  }
  std::ranges::stable_sort(order, std::greater(), &Wanted::share);
  const auto is_unchanged = [](const Wanted* it) { return it->pair.before == it->pair.after; };
  const auto is_reference = [](const Wanted* it) {
    return it->pair.before && !it->pair.before->on_device && it->pair.before->multiplies_weights;
  };
  const bool changes_cpu =
      std::ranges::any_of(order, [&](const Wanted* it) { return !is_unchanged(it) && !it->pair.after->on_device; });
  const auto reference = std::ranges::find_if(order, is_reference);
  const Wanted* kept = changes_cpu && reference != order.end() ? *reference : nullptr;
  std::erase_if(order, [&](const Wanted* it) { return is_unchanged(it) && it != kept; });
  // The largest of each kind of op comes first, so that each kind has a correction when the time runs out.
  std::set<std::string> kinds;
  std::vector<Wanted*> later;
  std::erase_if(order, [&](Wanted* it) {
    const LoneOp& op = *it->pair.after;
    const bool is_first =
        kinds
            .insert(op_name(catalog_, op.group) + op.backend +
                    std::to_string(std::lround(std::log2(it->pair.after_ns / it->pair.before_ns) * 2)))
            .second;
    return !is_first && later.emplace_back(it);
  });
  order.insert(order.end(), later.begin(), later.end());
  std::vector<OpPair> pairs;
  for (const Wanted* wanted : order) pairs.push_back(wanted->pair);
  const std::vector<PairTimes> times = rerun(catalog_, pairs);
  double recorded_ns = 0;
  double now_ns = 0;
  for (size_t i = 0; i < times.size(); ++i) {
    order[i]->times = times[i];
    if (!is_reference(order[i]) || !times[i].before_ns) continue;
    recorded_ns += order[i]->recorded_ns;
    now_ns += order[i]->calls * *times[i].before_ns;
  }
  if (now_ns > 0) cpu_drift_ = recorded_ns / now_ns;
}

// A processor's speed drifts as a whole, while a device adds the same gap to a short kernel as to a long one.
std::optional<double> OpTimes::measured_ns(const Wanted& wanted, double recorded_ns) const {
  const auto& [before_ns, after_ns, lacks_kernel] = wanted.times;
  const LoneOp& op = *wanted.pair.after;
  if (!after_ns) return std::nullopt;
  const double drift = op.on_device ? 1 : cpu_drift_;
  if (!before_ns) return *after_ns * drift;
  if (*after_ns < *before_ns || (!op.on_device && op.multiplies_weights)) return recorded_ns * *after_ns / *before_ns;
  return recorded_ns + (*after_ns - *before_ns) * drift;
}

// Measured over scaled time, of the measured op of the same kind whose change is nearest to this one's.
double OpTimes::correction_for(const Key& key, const Scaling& scaling) {
  const auto [entry, is_new] = corrections_.try_emplace(key, 0);
  const auto growth_of = [](const Key& it) {
    return std::pair(std::log2((it.second->cost->bytes() + 1) / (it.first->cost->bytes() + 1)),
                     std::log2((it.second->cost->flops + 1) / (it.first->cost->flops + 1)));
  };
  const auto kind_of = [&](const Key& it) {
    const model::Graph& graph = catalog_.graphs[it.second->group.graph];
    const model::Tensor& node = main_node(catalog_, it.second->group);
    return std::tuple(node.op, graph.source(node, 0) ? graph.source(node, 0)->type : node.type, it.first->backend,
                      it.second->backend);
  };
  double least_distance = 1;
  for (const auto& [other, wanted] : wanted_) {
    if (!is_new || !wanted.times.after_ns || !other.first->cost || !other.second->cost || other.first == other.second ||
        kind_of(other) != kind_of(key))
      continue;
    const double recorded_ns = wanted.recorded_ns / wanted.calls;
    const std::optional<double> scaled_ns = scaling.ns_of(*other.first, recorded_ns, *other.second);
    const double distance = std::abs(growth_of(other).first - growth_of(key).first) +
                            std::abs(growth_of(other).second - growth_of(key).second) +
                            std::abs(std::log2((other.first->cost->flops + 1) / (key.first->cost->flops + 1))) / 16;
    if (!scaled_ns || distance >= least_distance) continue;
    least_distance = distance;
    entry->second = measured_ns(wanted, recorded_ns).value_or(0) / *scaled_ns;
  }
  return entry->second;
}

OpTime OpTimes::time_of(const OpWork& work, const Scaling& scaling, bool is_from_datasheet) {
  const Key key{&op_of(*work.origin), &op_of(work)};
  const bool is_replaced = scaling.replaces_hardware_of(*key.second);
  if (key.first == key.second && !is_replaced) {
    const double doubt = work.is_guess ? 0.5 : work.layer != work.origin->layer ? kDoubtOfTwin : 0;
    return {work.call_ns, work.is_guess ? Basis::kScaled : Basis::kRecorded, doubt * work.call_ns};
  }
  const double doubt = work.on_device ? kDoubtOfGpuRerun : kDoubtOfCpuRerun;
  if (const auto wanted = wanted_.find(key); wanted != wanted_.end() && !is_replaced) {
    if (wanted->second.times.lacks_kernel) return {.call_ns = {}, .lacks_kernel = true};
    if (const std::optional<double> ns = measured_ns(wanted->second, work.call_ns))
      return {ns, Basis::kMeasured, (wanted->second.pair.before ? doubt : 2 * doubt) * *ns};
  }
  const std::optional<double> ns = scaling.ns_of(*key.first, work.call_ns, *key.second);
  if (!ns) return {};
  if (const double correction = is_replaced || !key.first->cost ? 0 : correction_for(key, scaling); correction > 0)
    return {correction * *ns, Basis::kMeasured, 2 * doubt * correction * *ns};
  const double difference_ns = key.first->on_device == key.second->on_device ? std::abs(*ns - work.call_ns) : *ns;
  const bool is_by_datasheet = is_replaced && is_from_datasheet;
  const double doubt_of_change_ns =
      std::max({kDoubtOfScaledDifference * difference_ns, doubt_of_other_kernel_ns(*key.first, *key.second, *ns),
                is_replaced ? 0 : doubt_of_other_batch_ns(*key.first, work.call_ns, *key.second, *ns)});
  return {ns, is_by_datasheet ? Basis::kDatasheet : Basis::kScaled,
          doubt_of_change_ns + (is_by_datasheet ? kDoubtOfDatasheet : kDoubtOfScaling) * *ns};
}

}  // namespace opscope::analyze
