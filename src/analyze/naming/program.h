// Which program a process runs, what it has been told, and how one tells it something else.
#pragma once

#include "analyze/naming/command_line.h"
#include "model/ggml_ids.h"
#include "model/run.h"

namespace opscope::analyze {

// A setting that advice may name. Those up to kCpuExpertLayers take a number.
enum class Knob : uint8_t {
  kThreads,
  kSlots,
  kContextTokens,
  kBatchTokens,
  kMicrobatchTokens,
  kTopK,
  kGpuLayers,
  kCpuExpertLayers,
  kFlashAttentionOn,
  kFlashAttentionOff,
  kKvCacheF16,
  kKvCacheQ8,
  kNoMapping,
  kLockWeights,
  kSpreadOverNuma,
  kSplitByLayer,
  kSplitByTensor,
  kOneGpu,
};

class Program {
 public:
  // Without `run`, the program is taken to be of the newest version.
  explicit Program(const model::Process& process, const model::Run* run = nullptr);

  // One of llama.cpp's own tools, or a fork's or a wrapper's that is named after them.
  bool is_llama_cpp() const { return !is_ollama() && command.program().find("llama") != std::string::npos; }
  bool is_llama_bench() const { return is_llama_tool("llama-bench", "bench"); }
  bool is_llama_batched_bench() const { return is_llama_tool("llama-batched-bench", "batched-bench"); }
  bool is_llama_server() const { return is_llama_tool("llama-server", "serve"); }
  bool is_ollama() const { return process_.is_ollama(); }
  bool is_whisper_cpp() const { return command.program().starts_with("whisper"); }
  bool is_stable_diffusion_cpp() const { return command.program() == "sd" || command.program().starts_with("sd-"); }
  // Ollama's own engine starts each batch before it has sampled from the one before.
  bool computes_ahead() const { return is_ollama() && command.has({"--ollama-engine"}); }
  // Whether its ggml is from before this version.
  bool predates(model::ggml::Version version) const;

  std::optional<std::string> variable(std::string_view name) const;
  // Whether one of the flags is on its command line, or the variable is set to anything but off.
  bool is_on(CommandLine::Spellings flags, std::string_view variable_name) const;
  // The last number that the flags are given, or else the variable's.
  std::optional<int64_t> number(CommandLine::Spellings flags, std::string_view variable_name) const;
  // The shares of `-ts`, if they are given once and for exactly this many devices. Otherwise it is empty.
  std::vector<double> given_shares(size_t devices) const;

  // False if the program is known, and has no such setting.
  bool has(Knob knob) const;
  // `-np 8` for llama.cpp, `OLLAMA_NUM_PARALLEL=8` for Ollama, and `8 slots` for a program with no known flag for it.
  std::string spell(Knob knob, int64_t value = 0) const;
  // The flag of llama.cpp that limits the tokens of this run's drafts.
  std::string flag_for_draft_length() const;
  // `-ts 3,1`: how much of the model each device gets.
  std::string spell_shares(const std::vector<int>& shares) const;
  // `-ub 512 or --mlock`: those of the settings that the program has. Empty if it has none.
  std::string spell_any(std::initializer_list<std::pair<Knob, int64_t>> settings) const;

  const CommandLine command;

 private:
  bool is_llama_tool(std::string_view name, std::string_view subcommand) const;
  std::string_view pattern_of(Knob knob) const;

  const model::Process& process_;
  const model::Run* run_;
};

}  // namespace opscope::analyze
