// Ops against the hardware's limits.
#include "analyze/findings/advice.h"
#include "analyze/profile/rate_sum.h"
#include "analyze/profile/usage.h"

namespace opscope::analyze {
namespace {

struct Products : RateSum {
  bool on_device = false;
};

// The products with weights, by backend and weight type. Other ops are too small to come near any roof.
std::map<std::pair<std::string, std::string>, Products> products_of(const Evidence& evidence) {
  std::map<std::pair<std::string, std::string>, Products> products;
  for (const OpTotal* total : evidence.totals) {
    const std::optional<Floor>& floor = evidence.floor_of(*total);
    if (!floor || !evidence.multiplies_weights(*total)) continue;
    const model::Tensor* weight = stored_operand(evidence.catalog, evidence.graph_of(*total), evidence.node_of(*total));
    if (!weight) continue;
    Products& sum = products[{evidence.catalog.strings[evidence.profile.group_of(*total).backend],
                              evidence.catalog.strings[weight->type]}];
    sum.add(evidence.profile, *total, floor);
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
  const Program program = evidence.program();
  if (backend == "BLAS") {
    return fmt::format(
        "BLAS unpacks each weight to f32 for every batch. Try {}a build without BLAS.",
        program.has(Knob::kMicrobatchTokens) ? program.spell(Knob::kMicrobatchTokens, 2048) + ", or " : "");
  }
  if (evidence.stage.phase == Phase::kPrefill &&
      evidence.stage.units() < 64 * static_cast<double>(evidence.stage.graphs) && evidence.stage.graphs > 2) {
    const auto is_limited = [](const model::Context& it) {
      return it.microbatch_tokens > 0 && it.microbatch_tokens <= 64;
    };
    return std::ranges::any_of(evidence.catalog.contexts, is_limited)
               ? fmt::format("The batches are small. Try {} and {}.", program.spell(Knob::kBatchTokens, 2048),
                             program.spell(Knob::kMicrobatchTokens, 512))
               : "The prompts are short, and few tokens share each pass over the weights. Longer ones are read faster.";
  }
  if (type == "q4_0" && products.is_bandwidth_bound()) {
    return "Try a newer build, and check that heat or a power limit is not slowing the device. Another weight type is "
           "unlikely to help, since q4_0 is already among the fastest.";
  }
  return fmt::format("Kernels for {} are slow here. Try the model in {}, and compare with `opscope diff`.", type,
                     type == "q4_0" ? "Q8_0" : "Q4_0");
}

}  // namespace

Verdict bandwidth_bound(const Evidence& evidence) {
  constexpr double kNearRoof = 0.65;
  if (evidence.stage.phase != Phase::kDecode) return std::nullopt;
  RateSum all;
  for (const OpTotal* total : evidence.totals) {
    const std::optional<Floor>& floor = evidence.floor_of(*total);
    if (floor && floor->is_bandwidth() && evidence.multiplies_weights(*total)) all.add(evidence.profile, *total, floor);
  }
  const BandwidthLimit limit = bandwidth_limit_of(evidence.profile, evidence.stage_index);
  if (all.total_ns < 0.6 * evidence.total_ns() || all.reached() < kNearRoof || !limit.least_ns) return std::nullopt;
  constexpr double kPastRoof = 1.15;
  if (all.reached() > kPastRoof) {
    return finding("roof-too-low", 0,
                   fmt::format("Matrix products reach {}, so that roof is too low.", all.describe_rate()),
                   "Check --roof, or run `opscope peak` while the machine is idle and record again.");
  }
  const double tokens = evidence.stage.units();
  return finding(
      "bandwidth-bound", evidence.total_ns() - *limit.least_ns,
      fmt::format("Reading {} of weights a token takes {}, at {}. Decode gives {} tokens/s, where bandwidth allows {}.",
                  format_bytes(all.cost.value_or(Cost()).weight_bytes / tokens), evidence.share_of_stage(all.total_ns),
                  all.describe_rate(), format_number(1e9 * tokens / evidence.total_ns()),
                  format_number(1e9 * tokens / *limit.least_ns)),
      advice_on_reading_weights(evidence));
}

Verdict below_roof(const Evidence& evidence) {
  const std::optional<CoreShortage> shortage = core_shortage_of(evidence.profile, evidence.stage);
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
    worst = finding("below-roof", cost_ns,
                    fmt::format("Matrix products of {} weights on {} take {}, yet reach only {}.", key.second,
                                key.first, evidence.share_of_stage(products.total_ns), products.describe_rate()),
                    advice_for(evidence, key.first, key.second, products));
  }
  return worst;
}

}  // namespace opscope::analyze
