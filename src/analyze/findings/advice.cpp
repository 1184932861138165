#include "analyze/findings/advice.h"

#include <fmt/ranges.h>

#include "analyze/naming/frames.h"
#include "analyze/profile/token_time.h"
#include "analyze/tables/functions.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

// Ollama and whisper.cpp cannot draft.
std::optional<std::string> advice_to_speculate(const Evidence& evidence) {
  constexpr model::ggml::Version kFirstWithSpecType = {0, 12, 0};
  const Program program = evidence.program();
  if (!program.is_llama_cpp() ||
      evidence.profile.requests.speculation.contains(evidence.profile.number_of(evidence.stage.context)))
    return std::nullopt;
  return fmt::format("speculation ({}{})", program.is_llama_server() ? "" : "in llama-server, ",
                     program.predates(kFirstWithSpecType)
                         ? "-md with a small model"
                         : "--spec-type ngram-mod, or draft-simple with a small model as -md");
}

std::string advice_on_own_work(const Evidence& evidence) {
  const Program program = evidence.program();
  if (program.is_llama_server() && uses_device(evidence.stage) &&
      !program.is_on({"-bs", "--backend-sampling"}, "LLAMA_ARG_BACKEND_SAMPLING"))
    return "The server fetches each slot's logits and samples from them on one thread. Sample on the GPU, with "
           "--backend-sampling.";
  const std::optional<std::string> batching = advice_to_batch(evidence);
  const char* where = functions_between_graphs(evidence).empty()
                          ? "Record with `opscope run --stacks` to see its functions"
                          : "See who calls those with `report --functions`";
  return where + (batching ? ", or serve " + *batching : "") + ".";
}

}  // namespace

std::optional<std::string> advice_to_batch(const Evidence& evidence) {
  constexpr int64_t kUsualSlots = 4;
  const Profile& profile = evidence.profile;
  const model::ContextId context = evidence.stage.context;
  if (context == model::kNone || evidence.catalog.contexts[context].slots > 1) return std::nullopt;
  const auto served = profile.requests.totals.find(profile.number_of(context));
  const Program program = evidence.program();
  if ((served != profile.requests.totals.end() && served->second.shares_batches) ||
      program.number({"-np", "--parallel"}, program.is_ollama() ? "OLLAMA_NUM_PARALLEL" : "LLAMA_ARG_N_PARALLEL") > 1)
    return std::nullopt;
  if (program.is_llama_server() || program.is_ollama())
    return fmt::format("several sequences at once ({})", program.spell(Knob::kSlots, kUsualSlots));
  return program.is_llama_cpp() ? "several sequences at once (in llama-server, -np 4)" : "several sequences at once";
}

std::string advice_on_reading_weights(const Evidence& evidence) {
  std::vector<std::string> ways;
  for (const std::optional<std::string>& way : {advice_to_speculate(evidence), advice_to_batch(evidence)}) {
    if (way) ways.push_back(*way);
  }
  if (ways.empty()) return "Read fewer bytes, with a smaller quantisation.";
  return fmt::format(
      "Get more tokens from each pass over the weights, with {}. Or read fewer bytes, with a smaller "
      "quantisation.",
      fmt::join(ways, " or "));
}

std::string advice_on_attention(const Evidence& evidence, const OpTotal& attention) {
  const Program program = evidence.program();
  const std::string shorter = evidence.stage.steps.depths ? " A shorter context helps in proportion." : "";
  if (evidence.catalog.strings[evidence.node_of(attention).op] != "FLASH_ATTN_EXT")
    return fmt::format("Try {}.{}", program.spell(Knob::kFlashAttentionOn), shorter);
  if (!attention.on_device && evidence.stage.phase == Phase::kDecode && program.has(Knob::kFlashAttentionOff))
    return fmt::format("On a CPU, decoding is often faster with {}.{}", program.spell(Knob::kFlashAttentionOff),
                       shorter);
  return "Flash attention is on already." + shorter;
}

std::string advice_on_host_work(const Evidence& evidence, Activity activity) {
  const Program program = evidence.program();
  constexpr int64_t kUsualTopK = 40;
  if (activity == Activity::kSampling) {
    return fmt::format(
        "Cut the vocabulary down first, with {}, and leave out samplers and grammars that you do not need.",
        program.spell(Knob::kTopK, kUsualTopK));
  }
  if (activity == Activity::kBetween) return advice_on_own_work(evidence);
  if (program.variable("LLAMA_GRAPH_REUSE_DISABLE")) return "Unset LLAMA_GRAPH_REUSE_DISABLE.";
  const bool has_steady_batches = evidence.stage.computed_tokens == static_cast<int64_t>(evidence.stage.steps.count());
  if (!program.is_llama_cpp() || (has_steady_batches && !program.predates({0, 9, 0})))
    return "That work is the same for a model of any size, so it matters only in a small one.";
  return program.predates({0, 9, 0}) ? "Use a newer llama.cpp, which reuses graphs."
                                     : "llama.cpp reuses a graph only while batches keep their size, so fewer and "
                                       "steadier batches cost less.";
}

const char* name_of_host_work(Activity activity) {
  return activity == Activity::kSampling ? "sampling"
         : activity == Activity::kInCall ? "building graphs and their inputs"
                                         : "the program's own work";
}

std::string functions_between_graphs(const Evidence& evidence) {
  constexpr int64_t kFewestSamples = 20;
  constexpr size_t kMostFunctions = 3;
  std::map<std::string, double> ns_of_function;
  int64_t samples = 0;
  double sampled_ns = 0;
  for (const SampleTotal& total : evidence.profile.samples) {
    if (total.stage != evidence.stage_index || !is_between_graphs(total.activity) || total.cpu_ns() == 0) continue;
    ns_of_function[function_name(evidence.catalog, responsible_frame(evidence.catalog, total.frame))] += total.cpu_ns();
    samples += total.samples;
    sampled_ns += total.cpu_ns();
  }
  if (samples < kFewestSamples) return "";
  const double whole_ns = std::max(token_time_of(evidence.stage).between_graphs_ns, sampled_ns);
  std::vector<std::string> named;
  for (const auto* entry : largest_first(ns_of_function, std::identity())) {
    if (named.empty() || (named.size() < kMostFunctions && entry->second >= 0.1 * whole_ns))
      named.push_back(fmt::format("{} takes {:.0f}%", entry->first, 100 * entry->second / whole_ns));
  }
  return fmt::format(" Of all the time between graphs, {}.", fmt::join(named, ", "));
}

Activity largest_host_work(const Stage& stage) {
  return std::ranges::max({Activity::kSampling, Activity::kInCall, Activity::kBetween}, {},
                          [&](Activity activity) { return stage.budget[activity]; });
}

}  // namespace opscope::analyze
