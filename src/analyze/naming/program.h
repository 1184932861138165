// Which program a process runs, what it has been told, and how one tells it something else.
#pragma once

#include "analyze/naming/command_line.h"
#include "model/run.h"

namespace opscope::analyze {

enum class Knob : uint8_t { kThreads, kSlots, kContextTokens, kBatchTokens, kGpuLayers };

class Program {
 public:
  explicit Program(const model::Process& process) : command(process.command), process_(process) {}

  bool is_llama_bench() const { return is_llama_tool("llama-bench", "bench"); }
  bool is_llama_server() const { return is_llama_tool("llama-server", "serve"); }
  bool is_ollama() const { return process_.is_ollama(); }
  // Ollama's own engine starts each batch before it has sampled from the one before.
  bool computes_ahead() const { return is_ollama() && command.has({"--ollama-engine"}); }

  std::optional<std::string> variable(std::string_view name) const;
  // Whether one of the flags is on its command line, or the variable is set to anything but off.
  bool is_on(CommandLine::Spellings flags, std::string_view variable_name) const;
  // The last number that the flags are given, or else the variable's.
  std::optional<int64_t> number(CommandLine::Spellings flags, std::string_view variable_name) const;

  // `-np 8` for llama.cpp, and `OLLAMA_NUM_PARALLEL=8` for Ollama.
  std::string spell(Knob knob, int64_t value) const;

  const CommandLine command;

 private:
  bool is_llama_tool(std::string_view name, std::string_view subcommand) const;

  const model::Process& process_;
};

}  // namespace opscope::analyze
