#include "analyze/findings/largest_cost.h"

#include "analyze/findings/advice.h"
#include "analyze/findings/cold_start.h"
#include "analyze/profile/rate_sum.h"
#include "analyze/profile/token_time.h"
#include "analyze/tables/remainders.h"

namespace opscope::analyze {
namespace {

enum class Kind : uint8_t { kWeights, kConvolutions, kAttention, kOtherOp, kCopies, kGaps, kUntimed, kHost };

struct Part {
  const Evidence* evidence = nullptr;
  Kind kind = Kind::kWeights;
  std::string name;  // of the op or the backend, where its kind has several
  double ns = 0;
  RateSum ops = {};
  const OpTotal* largest_op = nullptr;
};

// The findings that are a verdict on each kind, in the order of `Kind`.
bool judges(const Finding& finding, const Part& part) {
  static const std::array<std::vector<std::string_view>, 8> ids_of_kind = {{
      {"bandwidth-bound", "below-roof", "roof-too-low", "partial-offload"},
      {"below-roof"},
      {"attention-at-depth", "cpu-fallback"},
      {"cpu-fallback", "transfer-bound"},
      {"copy-bound", "cpu-fallback", "transfer-bound", "slow-link"},
      {"cuda-graphs-off", "cuda-graphs-recaptured", "cpu-fallback", "transfer-bound"},
      {},
      {"idle-gpu", "slow-sampler", "cuda-graphs-recaptured"},
  }};
  if (finding.id == "cold-start") return static_cast<double>(finding.cost_ns) >= part.ns;
  const bool slows_all_ops = finding.id == "busy-cores" || finding.id == "barrier-wait" || finding.id == "page-faults";
  if (slows_all_ops && part.largest_op && !part.largest_op->on_device) return true;
  return (!finding.stage || finding.stage == part.evidence->stage_index) &&
         std::ranges::count(ids_of_kind[static_cast<size_t>(part.kind)], finding.id) > 0;
}

Kind kind_of(const Evidence& evidence, const OpTotal& total) {
  const model::Graph& graph = evidence.graph_of(total);
  if (is_convolution(evidence.catalog, graph, evidence.node_of(total))) return Kind::kConvolutions;
  if (evidence.multiplies_weights(total)) return Kind::kWeights;
  return is_attention(evidence.catalog, graph, evidence.node_of(total)) ? Kind::kAttention : Kind::kOtherOp;
}

void add_parts(const Evidence& evidence, std::vector<Part>& parts) {
  const Stage& stage = evidence.stage;
  std::map<std::tuple<Kind, std::string, model::StringId>, Part> of_ops;
  for (const OpTotal* total : evidence.totals) {
    const model::OpGroup& group = evidence.profile.group_of(*total);
    const Kind kind = kind_of(evidence, *total);
    const std::string name = kind == Kind::kOtherOp ? op_name(evidence.catalog, group) : "";
    Part& part = of_ops.try_emplace({kind, name, group.backend}, Part{&evidence, kind, name}).first->second;
    // Ops that ran side by side delay the stage only as far as they lie on its critical path.
    part.ns += stage.works_in_parallel && stage.devices.size() == 1 ? total->path_ns : total->total_ns;
    part.ops.add(evidence.profile, *total, evidence.floor_of(*total));
    if (!part.largest_op || total->total_ns > part.largest_op->total_ns) part.largest_op = total;
  }
  for (auto& [key, part] : of_ops) parts.push_back(std::move(part));
  for (const auto& [backend, ns] : stage.untimed_ns)
    parts.push_back({&evidence, Kind::kUntimed, evidence.catalog.strings[backend], static_cast<double>(ns)});
  parts.push_back({&evidence, Kind::kCopies, "", static_cast<double>(stage.budget[Activity::kCopy])});
  parts.push_back(
      {&evidence, Kind::kGaps, "", between_ops_ns(stage) - cold_gaps_ns(evidence.profile, evidence.stage_index)});
  parts.push_back({&evidence, Kind::kHost, "", token_time_of(stage).between_graphs_ns});
}

std::string subject_of_ops(const Part& part) {
  switch (part.kind) {
    case Kind::kWeights: return "Matrix products with weights take";
    case Kind::kConvolutions: return "Convolutions take";
    case Kind::kAttention: return "Attention takes";
    default: return part.name + " takes";
  }
}

std::string advice_on_ops(const Part& part) {
  const Evidence& evidence = *part.evidence;
  const RateSum& ops = part.ops;
  if (part.kind == Kind::kAttention) return advice_on_attention(evidence, *part.largest_op);
  if (part.kind == Kind::kOtherOp)
    return fmt::format("`--by shape --name '{}'` shows which calls take the time.", part.name);
  if (part.kind == Kind::kWeights &&
      (ops.floor_ns() ? ops.is_bandwidth_bound() : evidence.stage.phase == Phase::kDecode)) {
    return evidence.stage.phase == Phase::kDecode
               ? advice_on_reading_weights(evidence)
               : "Few tokens share each pass over the weights. Longer prompts are read faster.";
  }
  if (ops.floor_ns() && ops.is_bandwidth_bound())
    return "They do little arithmetic with each byte that they move. `--roofline` shows which shapes take the time.";
  return part.largest_op->on_device ? "This work is arithmetic, which a smaller quantisation does not reduce. A "
                                      "smaller model or a faster GPU does."
                                    : "This work is arithmetic, which a smaller quantisation does not reduce. More "
                                      "cores or a GPU make it faster.";
}

Finding judge_ops(const Part& part) {
  const Evidence& evidence = *part.evidence;
  const RateSum& ops = part.ops;
  std::string text = fmt::format("{} {} on {}", subject_of_ops(part), evidence.share_of_stage(part.ns),
                                 evidence.catalog.strings[evidence.profile.group_of(*part.largest_op).backend]);
  if (ops.floor_ns() > 0) {
    text += fmt::format(", at {}.", ops.describe_rate());
  } else if (ops.cost && !std::isnan(ops.cost->bytes())) {
    text += fmt::format(
        ", at {} GB/s and {} GFLOP/s. The capture has no roof to compare that with; `opscope peak` measures them.",
        format_number(ops.cost->bytes() / ops.total_ns), format_number(ops.cost->flops / ops.total_ns));
  } else {
    text += ". Its cost is not known, so neither is its limit.";
  }
  const BandwidthLimit limit = bandwidth_limit_of(evidence.profile, evidence.stage_index);
  if (part.kind == Kind::kWeights && evidence.stage.phase == Phase::kDecode && evidence.stage.tokens &&
      limit.least_ns) {
    const double tokens = evidence.stage.units();
    text +=
        fmt::format(" In all, decode gives {} tokens/s, {} of the {} that bandwidth allows.",
                    format_number(1e9 * tokens / evidence.total_ns()),
                    format_share(*limit.least_ns / evidence.total_ns()), format_number(1e9 * tokens / *limit.least_ns));
  }
  return finding("largest-cost", 0, text, advice_on_ops(part));
}

bool is_traced(const Evidence& evidence) {
  return std::ranges::any_of(evidence.totals, [&](const OpTotal* it) {
    return it->method == model::Method::kKernelTrace &&
           evidence.catalog.strings[evidence.profile.group_of(*it).backend].starts_with("CUDA");
  });
}

Finding judge_time_outside_ops(const Part& part) {
  const Evidence& evidence = *part.evidence;
  const std::string share = evidence.share_of_stage(part.ns);
  if (part.kind == Kind::kCopies)
    return finding("largest-cost", 0, fmt::format("Copies between backends take {}.", share), "`--time` lists them.");
  if (part.kind == Kind::kUntimed) {
    return finding(
        "largest-cost", 0,
        fmt::format("Graphs on {} take {}, and their ops were not timed, so the cause is not known.", part.name, share),
        evidence.profile.filter.limits_time() ? "A wider window may hold a sample of them."
                                              : "docs/backends.md says on which backends opscope times ops, and how.");
  }
  if (part.kind == Kind::kGaps) {
    return finding(
        "largest-cost", 0, fmt::format("No op explains {}: that time passes within graphs, between their ops.", share),
        is_traced(evidence) ? "--gpu exact slows every launch, which widens the gaps. Judge them by a run without it."
        : uses_device(evidence.stage)
            ? "The GPU waits for launches, or for another backend. `--time` shows into how many splits each graph "
              "is cut, and `opscope view` shows the gaps."
            : "Threads are woken for each graph, which takes longer than graphs as small as these. Fewer "
              "threads wake sooner.");
  }
  const Activity activity = largest_host_work(evidence.stage);
  return finding("largest-cost", 0,
                 fmt::format("No op explains {}: that time passes between graphs, mostly in {}.{}", share,
                             name_of_host_work(activity), functions_between_graphs(evidence)),
                 advice_on_host_work(evidence, activity));
}

}  // namespace

Verdict judge_largest_cost(std::span<const Evidence> stages, const std::vector<Finding>& found) {
  const bool any_work = std::ranges::any_of(stages, [](const Evidence& it) { return it.stage.is_work(); });
  std::vector<Part> parts;
  for (const Evidence& evidence : stages) {
    if (evidence.profile.counts_in_rows(evidence.stage) && evidence.stage.graphs > 0 &&
        (evidence.stage.is_work() || !any_work))
      add_parts(evidence, parts);
  }
  const auto largest = std::ranges::max_element(parts, {}, &Part::ns);
  if (largest == parts.end() || largest->ns <= 0 ||
      std::ranges::any_of(found, [&](const Finding& it) { return judges(it, *largest); }))
    return std::nullopt;
  Finding verdict = largest->largest_op ? judge_ops(*largest) : judge_time_outside_ops(*largest);
  verdict.stage = largest->evidence->stage_index;
  return verdict;
}

}  // namespace opscope::analyze
