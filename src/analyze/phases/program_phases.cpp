#include "analyze/phases/program_phases.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analyze/naming/names.h"
#include "base/digest.h"

namespace opscope::analyze {
namespace {

using model::kNone;

// What the splits of one graph show between them.
struct Signs {
  uint64_t structure = 0;
  int convolutions = 0;
  bool embeds_timestep = false;
  bool is_diffusion_runner = false;
  bool ends_network = false;
  std::string cut_network;  // the start of the name of a block at which the graph may be cut, such as `unet`
  bool reads_mel = false;
  bool detects_voice = false;
  bool has_mask = false;
  std::optional<int64_t> tokens;  // that whisper.cpp's decoder takes

  void add(const Signs& other) {
    structure = structure * 1'000'003 + other.structure;
    convolutions += other.convolutions;
    embeds_timestep |= other.embeds_timestep;
    is_diffusion_runner |= other.is_diffusion_runner;
    ends_network |= other.ends_network;
    if (cut_network.empty()) cut_network = other.cut_network;
    reads_mel |= other.reads_mel;
    detects_voice |= other.detects_voice;
    has_mask |= other.has_mask;
    if (other.tokens) tokens = other.tokens;
  }
};

Signs read_signs(const model::Trace& trace, const model::Graph& graph) {
  Signs signs;
  for (size_t i = 0; i < graph.tensors.size(); ++i) {
    const model::Tensor& tensor = graph.tensors[i];
    const std::string& op = trace.strings[tensor.op];
    const std::string name(plain_name(trace.strings[tensor.name]));
    if (i < graph.node_count) {
      signs.structure = signs.structure * 1'000'003 + base::digest_of(op);
      signs.convolutions += op.starts_with("IM2COL") || op.starts_with("CONV_") ? 1 : 0;
    }
    signs.embeds_timestep |= op == "TIMESTEP_EMBEDDING";
    signs.is_diffusion_runner |= name.starts_with("ggml_runner_");
    signs.ends_network |= name == "ggml_runner_final_result_tensor";
    if (const std::string_view block = block_cut_at(name); !block.empty())
      signs.cut_network = block.substr(0, block.find('.'));
    signs.reads_mel |= name == "mel";
    signs.detects_voice |= name == "frame";
    signs.has_mask |= name == "KQ_mask";
    if (name == "position") signs.tokens = tensor.shape[0];
  }
  return signs;
}

struct GraphStep {
  Step* step;
  Signs signs;
};

// The encoder is three graphs, of which only the first has a tensor with a name. The log calls 16 tokens a prompt.
void assign_whisper(std::vector<GraphStep>& steps) {
  for (auto& [step, signs] : steps) {
    const bool decodes = signs.has_mask && signs.tokens;
    step->phase = decodes               ? (*signs.tokens < 16 ? Phase::kDecode : Phase::kPrefill)
                  : signs.detects_voice ? Phase("vad")
                                        : Phase::kEncode;
    if (decodes) step->tokens = signs.tokens;
  }
}

// With --max-vram a network runs as several graphs, whose ops no longer tell which it is. The names of its cuts do.
std::string_view phase_of_cut_network(std::string_view network) {
  if (network.starts_with("clip") || network == "t5" || network == "llm") return kConditioningPhase;
  return network.ends_with("vae") || network.ends_with("upsampler") || network == "esrgan" ? kVaePhase : kSamplingPhase;
}

// Only the denoiser knows of time. A vision encoder has one convolution, for its patches.
void assign_diffusion(std::vector<GraphStep>& steps) {
  for (auto& [step, signs] : steps) {
    step->phase = Phase(signs.embeds_timestep        ? kSamplingPhase
                        : !signs.cut_network.empty() ? phase_of_cut_network(signs.cut_network)
                        : signs.convolutions > 2     ? kVaePhase
                                                     : kConditioningPhase);
    step->is_partial = !signs.cut_network.empty() && !signs.ends_network;
  }
}

// Graphs with the same ops in the same order are one phase. Beyond the costliest few, they stay together, as do those
// of a program that starts out with only one kind.
void assign_by_structure(std::vector<GraphStep>& steps, std::map<uint64_t, Phase>& phases) {
  constexpr size_t kMostPhases = 8;
  std::map<uint64_t, int64_t> ns_of_new_structure;
  for (const auto& [step, signs] : steps) {
    if (!phases.contains(signs.structure)) ns_of_new_structure[signs.structure] += step->duration_ns();
  }
  const bool is_only_kind = phases.empty() && ns_of_new_structure.size() == 1;
  std::vector<std::pair<int64_t, uint64_t>> ranked;
  for (const auto& [structure, ns] : ns_of_new_structure) ranked.emplace_back(-ns, structure);
  std::ranges::sort(ranked);
  ranked.resize(std::min(ranked.size(), kMostPhases - phases.size()));
  for (const auto& [step, signs] : steps) {
    const bool is_ranked = std::ranges::count(ranked, signs.structure, &std::pair<int64_t, uint64_t>::second) > 0;
    if (is_ranked && !phases.contains(signs.structure))
      phases.emplace(signs.structure, is_only_kind ? Phase() : Phase(fmt::format("graph-{}", phases.size() + 1)));
    if (const auto phase = phases.find(signs.structure); phase != phases.end()) step->phase = phase->second;
  }
}

}  // namespace

std::vector<bool> assign_program_phases(const model::Trace& trace, Timeline& timeline,
                                        std::map<uint64_t, Phase>& structure_phases) {
  std::map<uint32_t, Signs> of_graph;
  std::map<uint32_t, Signs> of_step;
  for (const model::Split& split : trace.splits) {
    const uint32_t step = timeline.step_of[split.span];
    if (step == kNone || split.graph == kNone || timeline.steps[step].phase != Phase::kCompute) continue;
    const auto [known, is_new] = of_graph.try_emplace(split.graph);
    if (is_new) known->second = read_signs(trace, trace.graphs[split.graph]);
    of_step[step].add(known->second);
  }
  std::map<uint32_t, std::vector<GraphStep>> of_process;
  for (const auto& [index, signs] : of_step) {
    Step& step = timeline.steps[index];
    of_process[trace.tracks[trace.spans[step.span].track].process].push_back({&step, signs});
  }

  std::vector<bool> ends_by_itself(timeline.steps.size());
  const Phase mel = Phase("mel");
  for (size_t i = 0; i < ends_by_itself.size(); ++i) ends_by_itself[i] = timeline.steps[i].phase == mel;
  for (auto& [process, steps] : of_process) {
    const auto any = [&steps = steps](auto has) { return std::ranges::any_of(steps, has, &GraphStep::signs); };
    if (any([](const Signs& signs) { return signs.is_diffusion_runner || signs.embeds_timestep; })) {
      assign_diffusion(steps);
    } else if (any([](const Signs& signs) { return signs.reads_mel || (signs.has_mask && signs.tokens); })) {
      assign_whisper(steps);
    } else if (trace.scopes.empty()) {
      assign_by_structure(steps, structure_phases);
    }
    // Between phases, and between whisper.cpp's tokens, programs do other work, which their logs count apart.
    for (size_t i = 0; i + 1 < steps.size(); ++i) {
      const Step* step = steps[i].step;
      ends_by_itself[static_cast<size_t>(step - timeline.steps.data())] =
          step->tokens || step->phase != steps[i + 1].step->phase;
    }
  }
  return ends_by_itself;
}

}  // namespace opscope::analyze
