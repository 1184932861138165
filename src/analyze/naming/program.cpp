#include "analyze/naming/program.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "base/text.h"

namespace opscope::analyze {
namespace {

// How each program is given a setting. An empty pattern means that it cannot be.
struct KnobPatterns {
  std::string_view in_words;
  std::string_view in_llama_cpp;
  std::string_view in_llama_bench;
  std::string_view in_ollama = {};  // which takes an option in a request, or as a PARAMETER of a Modelfile
  std::string_view in_whisper_cpp = {};
  std::string_view in_stable_diffusion_cpp = {};
};

// In the order of `Knob`.
constexpr auto kKnobPatterns = std::to_array<KnobPatterns>({
    {"a thread count of {}", "-t {}", "-t {}", "the option num_thread {}", "-t {}", "-t {}"},
    {"{} slots", "-np {}", "", "OLLAMA_NUM_PARALLEL={}"},
    {"a context of {} tokens", "-c {}", "", "the option num_ctx {}"},
    {"batches of {} tokens", "-b {}", "-b {}", "the option num_batch {}"},
    {"micro-batches of {} tokens", "-ub {}", "-ub {}", "the option num_batch {}"},
    {"a top-k of {}", "--top-k {}", "", "the option top_k {}"},
    {"{} layers on the GPU", "-ngl {}", "-ngl {}", "the option num_gpu {}"},
    {"the experts of {} layers on the CPU", "--n-cpu-moe {}", "--n-cpu-moe {}"},
    {"flash attention", "-fa on", "-fa 1", "OLLAMA_FLASH_ATTENTION=1", "-fa", "--diffusion-fa"},
    {"no flash attention", "-fa off", "-fa 0", "OLLAMA_FLASH_ATTENTION=0", "-nfa"},
    {"a KV cache in f16", "-ctk f16 -ctv f16", "-ctk f16 -ctv f16", "OLLAMA_KV_CACHE_TYPE=f16"},
    {"a KV cache in q8_0", "-ctk q8_0 -ctv q8_0", "-ctk q8_0 -ctv q8_0", "OLLAMA_KV_CACHE_TYPE=q8_0"},
    {"weights that are read rather than mapped", "--load-mode none", "--load-mode none", "the option use_mmap false"},
    {"weights that are locked in memory", "--load-mode mlock", "--load-mode mlock"},
    {"weights that are spread over the NUMA nodes", "--numa distribute", "--numa distribute"},
    {"a split by layer", "-sm layer", "-sm layer"},
    {"a split by tensor", "-sm tensor", "-sm tensor"},
    {"one GPU", "-sm none", "-sm none"},
});

// llama.cpp replaced --no-mmap and --mlock in July 2026 (pull request 20834), and took both kinds for some weeks.
constexpr model::ggml::Version kFirstWithLoadMode = {0, 18, 0};
// Before this, -fa took no value, and flash attention was off by default.
constexpr model::ggml::Version kFirstWithFlashAttentionValue = {0, 9, 0};

}  // namespace

Program::Program(const model::Process& process, const model::Run* run)
    : command(process.command), process_(process), run_(run) {}

// The oldest builds state no version. Nor do logs, and those get the newest flags.
bool Program::predates(model::ggml::Version version) const {
  if (!run_ || !run_->covers_all_time) return false;
  const auto stated = run_->versions.find("ggml");
  return stated == run_->versions.end() || model::ggml::parse_version(stated->second) < version;
}

bool Program::is_llama_tool(std::string_view name, std::string_view subcommand) const {
  return command.program().starts_with(name) ||
         (command.program() == "llama" && process_.command.size() > 1 && process_.command[1].starts_with(subcommand));
}

std::optional<std::string> Program::variable(std::string_view name) const {
  const std::string prefix = std::string(name) + "=";
  for (const std::string& entry : process_.variables) {
    if (entry.starts_with(prefix)) return entry.substr(prefix.size());
  }
  return std::nullopt;
}

bool Program::is_on(CommandLine::Spellings flags, std::string_view variable_name) const {
  const std::string value = variable(variable_name).value_or("0");
  return command.has(flags) || !(value.empty() || value == "0" || value == "false" || value == "off");
}

std::optional<int64_t> Program::number(CommandLine::Spellings flags, std::string_view variable_name) const {
  if (const std::vector<int64_t> given = command.numbers(flags); !given.empty()) return given.back();
  const std::string text = variable(variable_name).value_or("");
  int64_t value = 0;
  return std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc() ? std::optional(value)
                                                                                          : std::nullopt;
}

std::vector<double> Program::given_shares(size_t devices) const {
  std::string text = command.value({"-ts", "--tensor-split"}).value_or(variable("LLAMA_ARG_TENSOR_SPLIT").value_or(""));
  // In llama-bench, commas part the splits of several tests.
  if (!is_llama_bench()) std::ranges::replace(text, ',', '/');
  std::vector<double> shares;
  for (const std::string& word : base::split(text, '/')) {
    char* end = nullptr;
    const double share = std::strtod(word.c_str(), &end);
    if (*end != '\0' || !std::isfinite(share) || share <= 0) return {};
    shares.push_back(share);
  }
  return shares.size() == devices ? shares : std::vector<double>();
}

std::string_view Program::pattern_of(Knob knob) const {
  const KnobPatterns& patterns = kKnobPatterns[static_cast<size_t>(knob)];
  if (is_ollama()) return patterns.in_ollama;
  if (is_whisper_cpp()) return patterns.in_whisper_cpp;
  if (is_stable_diffusion_cpp()) return patterns.in_stable_diffusion_cpp;
  if (!is_llama_cpp()) return patterns.in_words;
  if (predates(kFirstWithLoadMode) && knob == Knob::kNoMapping) return is_llama_bench() ? "-mmp 0" : "--no-mmap";
  if (predates(kFirstWithLoadMode) && knob == Knob::kLockWeights) return is_llama_bench() ? "" : "--mlock";
  if (is_llama_bench()) return patterns.in_llama_bench;
  if (predates(kFirstWithFlashAttentionValue) && knob == Knob::kFlashAttentionOn) return "-fa";
  if (predates(kFirstWithFlashAttentionValue) && knob == Knob::kFlashAttentionOff) return patterns.in_words;
  return patterns.in_llama_cpp;
}

bool Program::has(Knob knob) const { return !pattern_of(knob).empty(); }

std::string Program::spell(Knob knob, int64_t value) const {
  return fmt::format(fmt::runtime(has(knob) ? pattern_of(knob) : kKnobPatterns[static_cast<size_t>(knob)].in_words),
                     value);
}

// The flags got their present names when --spec-type became necessary.
std::string Program::flag_for_draft_length() const {
  if (command.has({"ngram-mod"}) || variable("LLAMA_ARG_SPEC_TYPE") == "ngram-mod") return "--spec-ngram-mod-n-max";
  return is_on({"--spec-type"}, "LLAMA_ARG_SPEC_TYPE") ? "--spec-draft-n-max" : "--draft-max";
}

std::string Program::spell_shares(const std::vector<int>& shares) const {
  if (!is_llama_cpp()) return fmt::format("shares of {}", fmt::join(shares, " to "));
  return fmt::format("-ts {}", fmt::join(shares, is_llama_bench() ? "/" : ","));
}

std::string Program::spell_any(std::initializer_list<std::pair<Knob, int64_t>> settings) const {
  std::vector<std::string> spelt;
  for (const auto& [knob, value] : settings) {
    if (has(knob)) spelt.push_back(spell(knob, value));
  }
  return fmt::format("{}", fmt::join(spelt, " or "));
}

}  // namespace opscope::analyze
