// Ops against the hardware's limits.
#include "analyze/findings/rule.h"
#include "analyze/findings/usage.h"

namespace opscope::analyze {
namespace {

struct Products {
  double calls = 0;
  double total_ns = 0;
  double floor_ns = 0;
  double uncached_floor_ns = 0;
  double bandwidth_bound_ns = 0;
  double cache_bound_ns = 0;
  Cost cost;
  bool on_device = false;

  double reached() const { return floor_ns / total_ns; }
  bool is_bandwidth_bound() const { return bandwidth_bound_ns > total_ns / 2; }
  const char* bandwidth_roof() const { return cache_bound_ns > bandwidth_bound_ns / 2 ? "cache" : "memory"; }
};

// The products with weights, by backend and weight type. Other ops are too small to come near any roof.
std::map<std::pair<std::string, std::string>, Products> products_of(const Evidence& evidence) {
  std::map<std::pair<std::string, std::string>, Products> products;
  for (const OpTotal* total : evidence.totals) {
    const std::optional<Floor>& floor = evidence.floor_of(*total);
    if (!floor || !evidence.multiplies_weights(*total)) continue;
    const model::Tensor& weight = *evidence.graph_of(*total).source(evidence.node_of(*total), 0);
    Products& sum = products[{evidence.catalog.strings[evidence.profile.group_of(*total).backend],
                              evidence.catalog.strings[weight.type]}];
    sum.calls += total->calls;
    sum.total_ns += total->total_ns;
    sum.floor_ns += floor->ns;
    sum.uncached_floor_ns += floor->uncached_ns;
    sum.bandwidth_bound_ns += floor->is_bandwidth() ? total->total_ns : 0;
    sum.cache_bound_ns += floor->bound == model::roof::kCache ? total->total_ns : 0;
    sum.cost.add(*total->cost);
    sum.on_device = total->on_device;
  }
  return products;
}

// What good kernels reach. A GPU's small products are bound by latency, and quantised arithmetic spends most of its
// instructions on unpacking and scaling.
double attainable_share(const Products& products) {
  return !products.is_bandwidth_bound() ? 0.15 : products.on_device ? 0.25 : 0.7;
}

std::string advice_for(const Evidence& evidence, const std::string& backend, const std::string& type,
                       const Products& products) {
  const std::string& unused = evidence.catalog.run.unused_instructions;
  if (!products.on_device && !unused.empty()) {
    return fmt::format("This build of ggml does not use the CPU's {}. Build it with -DGGML_NATIVE=ON.", unused);
  }
  if (backend == "BLAS")
    return "BLAS unpacks each weight to f32 for every batch. Try a larger -ub, or a build without BLAS.";
  if (evidence.stage.phase == Phase::kPrefill &&
      evidence.stage.units() < 64 * static_cast<double>(evidence.stage.graphs) && evidence.stage.graphs > 2) {
    const auto is_limited = [](const model::Context& it) {
      return it.microbatch_tokens > 0 && it.microbatch_tokens <= 64;
    };
    return std::ranges::any_of(evidence.catalog.contexts, is_limited)
               ? "The batches are small. Try -b 2048 -ub 512."
               : "The prompts are short, and few tokens share each pass over the weights. Longer ones are read faster.";
  }
  if (type == "q4_0" && products.is_bandwidth_bound()) {
    return "Other types have more to read or to unpack. Look for throttling by heat or power, or try a newer build.";
  }
  return fmt::format("Kernels for {} are slow here. Try the model in {}, and compare with `opscope diff`.", type,
                     type == "q4_0" ? "Q8_0" : "Q4_0");
}

}  // namespace

Verdict bandwidth_bound(const Evidence& evidence) {
  constexpr double kNearRoof = 0.65;
  if (evidence.stage.phase != Phase::kDecode) return std::nullopt;
  Products all;
  for (const auto& [key, products] : products_of(evidence)) {
    all.total_ns += products.bandwidth_bound_ns;
    all.floor_ns += products.is_bandwidth_bound() ? products.floor_ns : 0;
    all.bandwidth_bound_ns += products.bandwidth_bound_ns;
    all.cache_bound_ns += products.cache_bound_ns;
    all.cost.add(products.cost);
  }
  const BandwidthLimit limit = bandwidth_limit_of(evidence.profile, evidence.stage_index);
  if (all.total_ns < 0.6 * evidence.total_ns() || all.reached() < kNearRoof || !limit.least_ns) return std::nullopt;
  constexpr double kPastRoof = 1.15;
  if (all.reached() > kPastRoof) {
    return finding("roof-too-low", 0,
                   fmt::format("Matrix products reach {} of the {} roof, so that roof is too low.",
                               format_share(all.reached()), all.bandwidth_roof()),
                   "Check --roof, or run `opscope peak` while the machine is idle and record again.");
  }
  const double tokens = evidence.stage.units();
  const std::optional<std::string> batching = evidence.advice_to_batch();
  return finding(
      "bandwidth-bound", evidence.total_ns() - *limit.least_ns,
      fmt::format(
          "Reading {} of weights a token takes {}, at {} of the {} roof: {} tokens/s, where bandwidth allows {}.",
          format_bytes(all.cost.weight_bytes / tokens), evidence.share_of_stage(all.total_ns),
          format_share(all.reached()), all.bandwidth_roof(), format_number(1e9 * tokens / evidence.total_ns()),
          format_number(1e9 * tokens / *limit.least_ns)),
      "No flag will gain much. Only fewer bytes help: a smaller quantisation" + (batching ? ", or " + *batching : "") +
          ".");
}

Verdict below_roof(const Evidence& evidence) {
  const std::optional<CoreShortage> shortage = core_shortage_of(evidence);
  Verdict worst;
  for (const auto& [key, products] : products_of(evidence)) {
    const double attainable = attainable_share(products);
    // A device's first graphs load its kernels, and its short ops are all latency. Neither shows a kernel's speed.
    constexpr double kShortOpNs = 20'000;
    const bool untelling =
        products.on_device && (evidence.stage.graphs < 8 || products.total_ns < kShortOpNs * products.calls);
    // Less evidence is needed against a build that is known to leave instructions unused.
    const bool suspect = !products.on_device && !evidence.catalog.run.unused_instructions.empty();
    // Time that went to other programs is not the kernels' fault.
    const double own_ns = products.total_ns * (shortage && !products.on_device ? shortage->share_advancing() : 1);
    // Nor are misses in a cache, which other cores and virtual machines share.
    const double good_ns = products.uncached_floor_ns / attainable;
    if (untelling || products.total_ns < 0.2 * evidence.total_ns() || own_ns < (suspect ? 1.75 : 3) * good_ns) continue;
    const double cost_ns = own_ns - good_ns;
    if (worst && cost_ns < static_cast<double>(worst->cost_ns)) continue;
    const bool bandwidth = products.is_bandwidth_bound();
    worst = finding(
        "below-roof", cost_ns,
        fmt::format("Matrix products of {} weights on {} take {}, yet reach {} {}, only {} of the {} roof.", key.second,
                    key.first, evidence.share_of_stage(products.total_ns),
                    format_number((bandwidth ? products.cost.bytes() : products.cost.flops) / products.total_ns),
                    bandwidth ? "GB/s" : "GFLOP/s", format_share(products.reached()),
                    bandwidth ? products.bandwidth_roof() : "arithmetic"),
        advice_for(evidence, key.first, key.second, products));
  }
  return worst;
}

}  // namespace opscope::analyze
