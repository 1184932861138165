// Weights that the user left on the CPU, and that would fit on the device.
#include "analyze/findings/rule.h"
#include "analyze/predict/candidates.h"
#include "analyze/profile/token_time.h"

namespace opscope::analyze {
namespace {

std::string flag_for(const Change& change, bool moves_all, const Program& program) {
  constexpr int64_t kAllLayers = 999;
  const std::string flag =
      change.cpu_expert_layers
          ? program.spell(Knob::kCpuExpertLayers, *change.cpu_expert_layers)
          : program.spell(Knob::kGpuLayers, moves_all ? kAllLayers : change.gpu_layers.value_or(0));
  return program.command.has({"-ot", "--override-tensor", "--cpu-moe", "-cmoe"}) ? flag + " instead of -ot or --cpu-moe"
                                                                                 : flag;
}

// What the change adds on those devices whose free memory was not recorded, as in Ollama.
double bytes_without_known_room(const Situation& situation, const Change& change) {
  const auto sum_for = [&](const Change& it) {
    double bytes = 0;
    for (const MemoryNeed& need :
         memory_after(situation, it, situation.placement.changed_by(it, situation.program, "")))
      bytes += need.backend == kCpuBackend || need.room_bytes ? 0 : need.total_bytes();
    return bytes;
  };
  return sum_for(change) - sum_for({});
}

}  // namespace

Verdict room_on_device(const Evidence& evidence) {
  const Stage& stage = evidence.stage;
  if (stage.phase != Phase::kDecode || !uses_device(stage) || !evidence.program().has(Knob::kGpuLayers))
    return std::nullopt;
  const double host_ns = token_time_of(stage).host_splits_ns;
  if (host_ns < 0.1 * evidence.total_ns()) return std::nullopt;
  Predictor predictor(evidence.profile, evidence.stage_index);
  if (predictor.situations().empty()) return std::nullopt;
  const Situation& situation = predictor.situations().front();
  const Placement& now = situation.placement;
  const bool of_experts = now.expert_layers_on_cpu() > 0;
  const int on_cpu = of_experts ? now.expert_layers_on_cpu() : now.layers_on_cpu();
  if (on_cpu == 0) return std::nullopt;
  const std::string seen = fmt::format("{} {} run on the CPU and take {}", on_cpu,
                                       of_experts ? "layers' experts" : "layers", evidence.share_of_stage(host_ns));
  const std::optional<Change> change = fullest_offload(situation);
  if (!change) {
    return finding("partial-offload", 0, seen + ", and no more would fit on the device.",
                   fmt::format("Make room with a smaller context, {}, or a smaller quantisation.",
                               evidence.program().spell(Knob::kKvCacheQ8)));
  }
  const int64_t staying = change->cpu_expert_layers.value_or(now.gpu_layers_for(0) - change->gpu_layers.value_or(0));
  const std::optional<base::Interval> rate = predictor.predict(std::span(&*change, 1)).front().rate;
  const double recorded_rate = 1e9 * stage.units() / evidence.total_ns();
  const std::string expectation = rate ? fmt::format(", and expect about {} tokens/s in place of {}",
                                                     format_number(rate->value), format_number(recorded_rate))
                                       : "";
  const double cost_ns = rate ? evidence.total_ns() * (1 - recorded_rate / rate->value) : host_ns;
  const std::string advice = flag_for(*change, staying == 0, evidence.program()) + expectation;
  if (const double bytes = bytes_without_known_room(situation, *change); bytes > 0) {
    return finding(
        "partial-offload", cost_ns, fmt::format("{}. On the device they would need {}.", seen, format_bytes(bytes)),
        fmt::format("If it has that much free, use {}. Otherwise make room with a smaller context or quantisation.",
                    advice));
  }
  return finding("partial-offload", cost_ns,
                 fmt::format("{}; {} of them would fit in the device's free memory.", seen,
                             staying == 0 ? "all" : std::to_string(on_cpu - staying)),
                 fmt::format("Use {}.", advice));
}

}  // namespace opscope::analyze
