#include "read/capture/experiments.h"

#include <tuple>

#include "capture/experiment_records.h"

namespace opscope::read {
namespace {

double finite_size(float value) { return std::isfinite(value) ? std::abs(value) : 0; }

model::Values values_of(const capture::ValueSummary& summary) {
  model::Values values{summary.shape, 1};
  for (int64_t& extent : values.shape)
    values.count *= static_cast<double>(extent = std::clamp<int64_t>(extent, 0, int64_t{1} << 40));
  if (std::isfinite(summary.least) && std::isfinite(summary.most)) {
    values.least = summary.least;
    values.most = summary.most;
  }
  values.nans = static_cast<double>(summary.nans);
  (summary.is_masked ? values.masked : values.infinities) = static_cast<double>(summary.infinities);
  return values;
}

class ExperimentReader {
 public:
  explicit ExperimentReader(model::Trace& trace) : run_(trace.run), found_(trace.experiments) {}

  void begin_process() {
    subjects_.clear();
    earlier_graphs_ = graphs_;
  }

  void operator()(const capture::ValueSubject& it) {
    const auto [entry, is_new] =
        nodes_.try_emplace({it.identity, it.name, it.weight, it.backend, it.type}, found_.nodes.size());
    if (is_new) {
      found_.nodes.push_back({it.identity,
                              std::string(it.name),
                              std::string(it.op),
                              std::string(it.weight),
                              std::string(it.backend),
                              std::string(it.type),
                              it.is_product,
                              0,
                              {},
                              0,
                              0});
    }
    subjects_[it.number] = entry->second;
  }

  void operator()(const capture::NodeValues& record) {
    follows_fault_ = false;
    const auto subject = subjects_.find(record.subject);
    if (subject == subjects_.end()) return run_.count_lost("tensor_values", 1);
    model::NodeResult result{subject->second, earlier_graphs_ + record.graph, values_of(record.values), 0, {}};
    const model::Values& values = result.values;
    graphs_ = std::max(graphs_, result.graph);
    model::MeasuredNode& node = found_.nodes[result.node];
    ++node.runs;
    if (!found_.first_fault) {
      node.largest_activation = std::max(node.largest_activation, finite_size(record.largest_activation));
      node.largest_result = std::max(node.largest_result, values.peak());
    }
    const model::Values& sum = node.values;
    node.values = {values.shape,
                   sum.count + values.count,
                   std::min(sum.least, values.least),
                   std::max(sum.most, values.most),
                   sum.nans + values.nans,
                   sum.infinities + values.infinities,
                   sum.masked + values.masked};
    follows_fault_ = values.non_finite() > 0 && (!found_.first_fault || result.graph < found_.first_fault->graph);
    if (follows_fault_) {
      found_.first_fault = result;
      found_.fault_inputs.clear();
    }
    if (!record.sketch.full()) return;
    result.norm = finite_size(record.values.root_mean_square) *
                  std::sqrt(std::max(values.count - values.non_finite() - values.masked, 0.0));
    result.sketch.assign(record.sketch.begin(), record.sketch.end());
    found_.early_results.push_back(std::move(result));
  }

  void operator()(const capture::FaultInput& it) {
    if (!follows_fault_) return;
    found_.fault_inputs.push_back({std::string(it.name), std::string(it.type), it.is_weight,
                                   it.is_measured ? std::optional(values_of(it.values)) : std::nullopt});
  }

  void operator()(const capture::SavedFile& it) {
    found_.files.push_back({std::string(it.path), static_cast<double>(it.bytes), it.launches});
  }

  void operator()(const capture::RouteTrial& trial) {
    const auto [entry, is_new] = weights_.try_emplace(trial.weight, found_.weights.size());
    if (is_new) found_.weights.emplace_back().name = trial.weight;
    model::RoutedWeight& weight = found_.weights[entry->second];
    weight.route = std::min(static_cast<size_t>(trial.chosen), model::kRoutes - 1);
    weight.is_automatic = trial.is_automatic;
    found_.chunk_iterations = trial.chunk_iterations;
    ++weight.calls;
    weight.non_finite_delivered += static_cast<double>(trial.non_finite_delivered);
    if (!trial.has_finite_input) return static_cast<void>(++weight.unjudged_calls);
    weight.largest_activation = std::max(weight.largest_activation, finite_size(trial.largest_activation));
    weight.largest_result = std::max(weight.largest_result, finite_size(trial.largest_result));
    weight.exact_squares += std::pow(finite_size(trial.exact_norm), 2);
    for (size_t route = 0; route < model::kRoutes; ++route) {
      weight.error_squares[route] += std::pow(finite_size(trial.error_norms[route]), 2);
      weight.non_finite[route] += static_cast<double>(trial.non_finite[route]);
    }
  }

  void operator()(const capture::UnroutedProduct& it) { ++found_.unrouted[std::string(it.reason)]; }

  void operator()(const capture::AttentionCall& call) {
    model::AttentionCalls& calls = found_.attention[std::string(call.refusal)];
    ++calls.calls;
    calls.queries.insert(call.queries);
    calls.keys.insert(call.keys);
    calls.total_ns += static_cast<double>(call.total_ns);
    calls.kernel_ns += static_cast<double>(call.kernel_ns);
    calls.ggml_ns += static_cast<double>(call.ggml_ns);
    if (!call.is_checked) return;
    calls.largest_error = std::max<double>(calls.largest_error.value_or(0),
                                           std::isnan(call.relative_error) ? INFINITY : call.relative_error);
  }

 private:
  model::Run& run_;
  model::Experiments& found_;
  std::map<uint32_t, uint32_t> subjects_;
  std::map<std::tuple<uint64_t, std::string_view, std::string_view, std::string_view, std::string_view>, uint32_t>
      nodes_;
  std::map<std::string_view, size_t> weights_;
  uint32_t graphs_ = 0;
  uint32_t earlier_graphs_ = 0;
  bool follows_fault_ = false;
};

}  // namespace

void read_experiments(const Recording& recording, model::Trace& trace) {
  if (trace.run.experiments.empty()) return;
  ExperimentReader reader(trace);
  for (const RecordedProcess& process : recording.processes) {
    reader.begin_process();
    process.for_each_event(
        capture::RecordSet<capture::ValueSubject, capture::NodeValues, capture::FaultInput, capture::SavedFile,
                           capture::RouteTrial, capture::UnroutedProduct, capture::AttentionCall>(),
        reader);
  }
  std::ranges::stable_sort(trace.experiments.early_results, {}, &model::NodeResult::graph);
  if (!trace.experiments.nodes.empty() || !trace.experiments.weights.empty()) {
    trace.run.add_note(
        "reveals-text",
        "The tensors' ranges reveal the run's text to anyone who has the model. A page or an export leaves them out.");
  }
}

}  // namespace opscope::read
