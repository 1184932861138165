// Convolutions that spend their time on copying.
#include <fmt/ranges.h>

#include "analyze/findings/rule.h"
#include "analyze/phases/program_phases.h"

namespace opscope::analyze {

Verdict unfolded_convolutions(const Profile& profile) {
  constexpr double kLeastShareOfPhase = 0.1;
  const model::Catalog& catalog = profile.catalog;
  std::vector<std::string> phases;
  std::set<std::string> flags;
  double all_unfolding_ns = 0;
  double all_convolving_ns = 0;
  double largest_bytes = 0;
  for (const Stage& stage : profile.stages) {
    double unfolding_ns = 0;
    double convolving_ns = 0;
    for (const uint32_t index : stage.totals) {
      const OpTotal& total = profile.totals[index];
      const model::Tensor& node = main_node(catalog, profile.group_of(total));
      if (is_convolution(catalog, catalog.graphs[profile.group_of(total).graph], node)) convolving_ns += total.total_ns;
      if (!unfolds_image(catalog, node)) continue;
      unfolding_ns += total.total_ns;
      largest_bytes = std::max(largest_bytes, node.bytes());
    }
    if (!stage_has::telling_ops(profile, stage) || unfolding_ns <= kLeastShareOfPhase * stage.rows_ns) continue;
    all_unfolding_ns += unfolding_ns;
    all_convolving_ns += convolving_ns;
    phases.push_back(profile.stage_name(stage));
    if (catalog.run.processes.empty() || !Program(catalog.run.processes[stage.process]).is_stable_diffusion_cpp())
      continue;
    if (stage.phase == Phase(kVaePhase)) flags.insert("--vae-conv-direct");
    if (stage.phase == Phase(kSamplingPhase)) flags.insert("--diffusion-conv-direct");
  }
  if (phases.empty()) return std::nullopt;
  return finding(
      "unfolded-convolutions", all_unfolding_ns,
      fmt::format(
          "Convolutions take {} in {}. {} of that is IM2COL, which only unfolds the image for a matrix product, "
          "into up to {}.",
          format_time(all_convolving_ns), fmt::join(phases, " and "), format_time(all_unfolding_ns),
          format_bytes(largest_bytes)),
      fmt::format("Try the direct kernels{}, which need no such copy. {}, so compare with `opscope diff`.",
                  flags.empty() ? " (ggml_conv_2d_direct)" : fmt::format(", with {}", fmt::join(flags, " and ")),
                  profile.survey.device_backends.empty() ? "On a CPU they may save only memory"
                                                         : "They are not faster on every GPU"));
}

}  // namespace opscope::analyze
