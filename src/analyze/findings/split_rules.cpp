// A model that is split over several devices.
#include <bit>

#include "analyze/findings/balance.h"
#include "analyze/profile/transfers.h"

namespace opscope::analyze {
namespace {

constexpr double kLeastCostOfSplit = 0.1;  // of the stage

bool is_split(const Stage& stage) { return stage.devices.size() > 1; }
bool is_split_by_tensor(const Stage& stage) { return is_split(stage) && stage.devices.front().is_in_tensor_split; }

double microbatches_of_step(const Stage& stage) {
  return static_cast<double>(stage.graphs) / static_cast<double>(std::max<size_t>(stage.steps.count(), 1));
}

double summed_load_ns(const Stage& stage) {
  double ns = 0;
  for (const DeviceTime& device : stage.devices) ns += device.load_ns();
  return ns;
}

// Split by layer, devices work at once only on different micro-batches. Otherwise they take turns, and a token takes
// the sum of their times however that is shared.
bool can_work_at_once(const Stage& stage) {
  return is_split_by_tensor(stage) || (is_split(stage) && stage.phase == Phase::kPrefill &&
                                       (microbatches_of_step(stage) >= 2 ||
                                        summed_load_ns(stage) > 1.05 * stage.on_path_ns(PathPart::Kind::kDevice)));
}

std::string advice_to_balance(const Evidence& evidence, const Balance& balance) {
  return fmt::format(
      "Share the model by the devices' speed, with {}, as far as their memory allows.",
      evidence.program().spell_shares(balance.shares(evidence.program().given_shares(balance.devices.size()))));
}

}  // namespace

Verdict uneven_split(const Evidence& evidence) {
  if (!can_work_at_once(evidence.stage)) return std::nullopt;
  const Balance balance(evidence);
  const double cost_ns = balance.busiest().load_ns - balance.balanced_ns();
  if (cost_ns < kLeastCostOfSplit * evidence.total_ns() || balance.busiest().load_ns < 1.25 * balance.balanced_ns())
    return std::nullopt;
  return finding("uneven-split", cost_ns,
                 fmt::format("The split is uneven: {} works for {}, and {} for only {}.", balance.busiest().name,
                             evidence.share_of_stage(balance.busiest().load_ns), balance.idlest().name,
                             format_share(balance.idlest().load_ns / evidence.total_ns())),
                 advice_to_balance(evidence, balance));
}

Verdict slow_device(const Evidence& evidence) {
  constexpr double kSlowSpeed = 0.6;
  if (!is_split(evidence.stage)) return std::nullopt;
  const Balance balance(evidence);
  const DeviceLoad& slow = balance.slowest();
  const bool at_once = can_work_at_once(evidence.stage);
  const double cost_ns = slow.load_ns - (at_once ? balance.balanced_ns() : slow.load_ns * slow.speed);
  if (slow.speed > kSlowSpeed || cost_ns < kLeastCostOfSplit * evidence.total_ns()) return std::nullopt;
  return finding("slow-device", cost_ns,
                 fmt::format("{} takes {:.1f} times as long as {} for the same work, and works for {}.", slow.name,
                             1 / slow.speed, balance.fastest().name, evidence.share_of_stage(slow.load_ns)),
                 at_once ? advice_to_balance(evidence, balance)
                         : fmt::format("The devices take turns, so give {} as many layers as fit{}.",
                                       balance.fastest().name, evidence.program().is_llama_cpp() ? ", with -ts" : ""));
}

Verdict slow_link(const Evidence& evidence) {
  constexpr double kSlowFactor = 3;
  std::vector<Transfer> links = transfers_of(evidence.profile, evidence.stage);
  std::erase_if(links,
                [](const Transfer& link) { return link.is_all_reduce() || link.total_ns <= 0 || link.bytes <= 0; });
  if (links.size() < 2) return std::nullopt;
  const auto rate = [](const Transfer& link) { return link.bytes / link.total_ns; };
  const auto [slow, fast] = std::ranges::minmax(links, {}, rate);
  // Small copies cost their latency, so only those of like size tell of the link.
  const bool is_like_size = slow.bytes / slow.calls >= fast.bytes / fast.calls / 2;
  const double cost_ns =
      std::min(slow.total_ns - slow.bytes / rate(fast), evidence.stage.on_path_ns(PathPart::Kind::kCopy));
  if (!is_like_size || rate(fast) < kSlowFactor * rate(slow) || cost_ns < kLeastCostOfSplit / 2 * evidence.total_ns())
    return std::nullopt;
  const model::Strings& names = evidence.catalog.strings;
  return finding("slow-link", cost_ns,
                 fmt::format("Copies from {} to {} run at {} GB/s and take {}. Those from {} to {} reach {} GB/s.",
                             names[slow.source], names[slow.backend], format_number(rate(slow)),
                             evidence.share_of_stage(slow.total_ns), names[fast.source], names[fast.backend],
                             format_number(rate(fast))),
                 "See whether one of the two sits in a narrow slot or on another socket; for NVIDIA, `nvidia-smi topo "
                 "-m` shows that.");
}

Verdict pipeline_bubbles(const Evidence& evidence) {
  constexpr int64_t kLeastMicrobatchTokens = 256;
  constexpr int64_t kMicrobatchesOfDevice = 4;
  const Stage& stage = evidence.stage;
  if (!is_split(stage) || is_split_by_tensor(stage) || stage.phase != Phase::kPrefill || !stage.tokens)
    return std::nullopt;
  const auto devices = static_cast<int64_t>(stage.devices.size());
  const int64_t step_tokens = *stage.tokens / std::max<int64_t>(static_cast<int64_t>(stage.steps.count()), 1);
  const double path_ns = stage.on_path_ns(PathPart::Kind::kDevice);
  const double cost_ns = path_ns - std::ranges::max(stage.devices, {}, &DeviceTime::load_ns).load_ns();
  // A short prompt cannot be cut into micro-batches that keep a GPU busy.
  if (cost_ns < 2 * kLeastCostOfSplit * evidence.total_ns() ||
      (step_tokens < 2 * kLeastMicrobatchTokens && microbatches_of_step(stage) < 2))
    return std::nullopt;
  const Program program = evidence.program();
  const double at_once = std::max(summed_load_ns(stage) / path_ns, 1.0);
  const bool has_enough = microbatches_of_step(stage) >= static_cast<double>(2 * devices);
  const int64_t microbatch_tokens = std::max<int64_t>(
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(step_tokens / devices / 2))), kLeastMicrobatchTokens);
  return finding(
      "pipeline-bubbles", cost_ns,
      fmt::format("The devices wait for each other during {}: on average {:.1f} of the {} work at once, on batches of "
                  "{:.1f} micro-batches.",
                  evidence.share_of_stage(cost_ns), at_once, devices, microbatches_of_step(stage)),
      has_enough
          ? "llama.cpp overlaps micro-batches only if every layer and the KV cache are on the devices, and no tensor "
            "is placed with -ot or --cpu-moe."
          : fmt::format(
                "Each device can work on another micro-batch, so give them more: {} for long prompts, and {}.",
                program.spell(Knob::kBatchTokens,
                              std::max(kMicrobatchesOfDevice * devices * 2 * kLeastMicrobatchTokens, 2 * step_tokens)),
                program.spell(Knob::kMicrobatchTokens, microbatch_tokens)));
}

Verdict transfer_bound(const Evidence& evidence) {
  using Kind = PathPart::Kind;
  const Stage& stage = evidence.stage;
  Transfer all;
  for (const Transfer& it : transfers_of(evidence.profile, stage))
    all = {{}, {}, all.calls + it.calls, all.bytes + it.bytes, all.total_ns + it.total_ns};
  const bool by_tensor = is_split_by_tensor(stage);
  const double cost_ns =
      by_tensor ? stage.on_path_ns(Kind::kAllReduce) : std::min(stage.on_path_ns(Kind::kCopy), all.total_ns);
  if (!is_split(stage) || all.calls == 0 || cost_ns < 2 * kLeastCostOfSplit * evidence.total_ns()) return std::nullopt;
  const Program program = evidence.program();
  const double in_graph =
      all.calls / static_cast<double>(std::max<int64_t>(stage.graphs, 1) * (by_tensor ? std::ssize(stage.devices) : 1));
  return finding(
      "transfer-bound", cost_ns,
      fmt::format("{} take {}: {} a graph, each of {} in {}.", by_tensor ? "All-reduces" : "Copies between the devices",
                  evidence.share_of_stage(cost_ns), format_count(in_graph), format_bytes(all.bytes / all.calls),
                  format_time(all.total_ns / all.calls)),
      by_tensor
          ? fmt::format(
                "Try {}, which sends each token's values once from one device to the next, or {} if the model fits.",
                program.spell(Knob::kSplitByLayer), program.spell(Knob::kOneGpu))
          : fmt::format("Use fewer devices, or {} if the model fits.", program.spell(Knob::kOneGpu)));
}

Verdict devices_take_turns(const Evidence& evidence) {
  // Between what ggml's own all-reduce and its fallback take, which docs/measurements.md gives.
  constexpr double kAllReduceNs = 40'000;
  constexpr model::ggml::Version kFirstWithTensorSplit = {0, 12, 0};
  const Stage& stage = evidence.stage;
  const Program program = evidence.program();
  const auto is_cuda = [&](const DeviceTime& device) {
    return evidence.catalog.strings[device.backend].starts_with("CUDA");
  };
  if (!is_split(stage) || is_split_by_tensor(stage) || stage.phase != Phase::kDecode || stage.context == model::kNone ||
      !program.is_llama_cpp() || program.predates(kFirstWithTensorSplit) ||
      !std::ranges::all_of(stage.devices, is_cuda))
    return std::nullopt;
  const auto devices = static_cast<double>(stage.devices.size());
  const double all_reduces = 2.0 * evidence.catalog.contexts[stage.context].layers * static_cast<double>(stage.graphs);
  const double path_ns = stage.on_path_ns(PathPart::Kind::kDevice);
  const double cost_ns = path_ns * (1 - 1 / devices) - all_reduces * kAllReduceNs * std::log2(devices);
  if (cost_ns < kLeastCostOfSplit * evidence.total_ns()) return std::nullopt;
  return finding(
      "devices-take-turns", cost_ns,
      fmt::format("Split by layer, the {} GPUs take turns during {}, so each token uses one GPU's bandwidth.", devices,
                  evidence.share_of_stage(path_ns)),
      fmt::format("Try {}, with which all work on each token. It gains most on a fast link between them.",
                  program.spell(Knob::kSplitByTensor)));
}

}  // namespace opscope::analyze
