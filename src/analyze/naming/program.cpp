#include "analyze/naming/program.h"

#include <fmt/format.h>

#include <array>
#include <charconv>

namespace opscope::analyze {
namespace {

struct KnobNames {
  std::string_view in_llama_cpp;
  std::string_view in_ollama;
};

// In the order of `Knob`. Ollama takes an option in a request, or as a PARAMETER of a Modelfile.
constexpr std::array kKnobNames = {
    KnobNames{"-t ", "the option num_thread "}, KnobNames{"-np ", "OLLAMA_NUM_PARALLEL="},
    KnobNames{"-c ", "the option num_ctx "},    KnobNames{"-b ", "the option num_batch "},
    KnobNames{"-ngl ", "the option num_gpu "},
};

}  // namespace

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

std::string Program::spell(Knob knob, int64_t value) const {
  const KnobNames& names = kKnobNames[static_cast<size_t>(knob)];
  return fmt::format("{}{}", is_ollama() ? names.in_ollama : names.in_llama_cpp, value);
}

}  // namespace opscope::analyze
