#include "tune/run/llama_bench.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "os/process.h"

namespace opscope::tune {
namespace {

using flags::Words;

struct Translation {
  const char* from;
  const char* to;
  const char* fixed_value = nullptr;
  char separator = ',';  // a comma would make llama-bench run a test for each item
};

constexpr std::array<Translation, 23> kTranslations = {{
    {"-t", "-t"},
    {"-b", "-b"},
    {"-ub", "-ub"},
    {"-ctk", "-ctk"},
    {"-ctv", "-ctv"},
    {"-C", "-C"},
    {"--cpu-strict", "--cpu-strict"},
    {"--poll", "--poll"},
    {"--prio", "--prio"},
    {"--numa", "--numa"},
    {"-ngl", "-ngl"},
    {"-ncmoe", "-ncmoe"},
    {"-cmoe", "-ncmoe", "999"},
    {"-sm", "-sm"},
    {"-mg", "-mg"},
    {"-lm", "-lm"},
    {"-dev", "-dev", nullptr, '/'},
    {"-ts", "-ts", nullptr, '/'},
    {"-ot", "-ot", nullptr, ';'},
    {"-nkvo", "-nkvo", "1"},
    {"--no-op-offload", "-nopo", "1"},
    {"--no-host", "--no-host", "1"},
    {"--no-mmap", "-mmp", "0"},
}};

Words model_arguments(const flags::Launch& launch, const flags::Variables& variables, const flags::Registry& registry) {
  Words words;
  for (const auto& [brief, full] : {std::pair{"-m", "--model"}, {"-hf", "--hf-repo"}, {"-hff", "--hf-file"}}) {
    std::optional<std::string> value = flags::switch_value(launch.command, brief, registry);
    if (!value) value = flags::switch_value(launch.command, full, registry);
    if (value) words.insert(words.end(), {brief, *value});
  }
  if (words.empty() && variables.contains("LLAMA_ARG_MODEL")) words = {"-m", variables.at("LLAMA_ARG_MODEL")};
  if (words.empty()) throw base::usage_error("the command names no model; give it one with -m");
  return words;
}

// llama.cpp adds up the uses of -ot.
std::string all_overrides(const Words& command, const std::string& last) {
  std::string joined;
  for (size_t i = 1; i < command.size(); ++i) {
    if (base::is_among(command[i - 1], {"-ot", "--override-tensor"}))
      joined += (joined.empty() ? "" : ",") + command[i];
  }
  return joined.empty() ? last : joined;
}

}  // namespace

bool waits_for_input(const std::string& program) {
  return base::is_among(std::filesystem::path(program).filename().string(), {"llama-cli", "llama-server"});
}

LlamaBench::LlamaBench(const flags::Launch& launch, Target& target, const flags::Registry& registry)
    : registry_(registry), inherited_(target.is_local() ? os::environment() : flags::Variables()) {
  const auto help_of = [&](const std::string& name) {
    flags::Launch asking = sibling(launch, name);
    asking.command.emplace_back("--help");
    return target.ask(asking);
  };
  bench_help_ = help_of("llama-bench");
  if (bench_help_.find("--n-prompt") == std::string::npos) {
    throw base::system_failure(fmt::format("{} waits for input, so it is measured with {}, which does not run: {}",
                                           flags::program_of(launch.command, registry),
                                           sibling(launch, "llama-bench").command.back(),
                                           quotable_last_line(bench_help_)));
  }
  std::string help = help_of("llama-completion");
  has_completion_program_ = help.find("--ctx-size") != std::string::npos;
  if (!has_completion_program_) help = help_of("llama-cli");
  const size_t line = std::min(help.find("--flash-attn"), help.size());
  attention_is_automatic_ = help.find("auto", line) < help.find('\n', line);
}

flags::Launch LlamaBench::sibling(const flags::Launch& launch, const std::string& name) const {
  flags::Launch other = launch;
  other.command.resize(flags::program_index(launch.command, registry_) + 1);
  other.command.back() = std::filesystem::path(other.command.back()).replace_filename(name);
  return other;
}

std::optional<std::string> LlamaBench::value_of(const flags::Launch& launch, const std::string& spelling) const {
  if (auto given = flags::switch_value(launch.command, spelling, registry_))
    return spelling == "-ot" ? all_overrides(launch.command, *given) : given;
  const flags::Flag* flag = registry_.switch_of("llama-cli", spelling);
  const flags::Variables variables = launch.applied_to(inherited_);
  if (!flag || !variables.contains(flag->variable)) return std::nullopt;
  const std::string& value = variables.at(flag->variable);
  return flag->is_bare_switch() && flags::meant_as_on(value) == false ? std::nullopt : std::optional(value);
}

flags::Launch LlamaBench::translate(const flags::Launch& launch, const Words& arguments, bool for_prompts) const {
  flags::Launch bench = sibling(launch, "llama-bench");
  Words& command = bench.command;
  std::ranges::copy(model_arguments(launch, launch.applied_to(inherited_), registry_), std::back_inserter(command));
  for (const Translation& rule : kTranslations) {
    std::optional<std::string> value = value_of(launch, rule.from);
    if (rule.from == std::string_view("-t") && for_prompts && value_of(launch, "-tb")) value = value_of(launch, "-tb");
    // Its own defaults are all layers and all cores.
    if (!value || base::is_among(*value, {"auto", "all", "-1"})) continue;
    std::ranges::replace(*value, ',', rule.separator);
    flags::replace_switch(command, rule.to, {rule.to, rule.fixed_value ? rule.fixed_value : *value}, registry_);
  }
  const std::string attention = value_of(launch, "-fa").value_or(attention_is_automatic_ ? "auto" : "off");
  const bool is_automatic = base::is_among(attention, {"auto", "-1"});
  const bool is_on = attention.empty() || flags::meant_as_on(attention).value_or(true);
  const bool takes_words = bench_help_.find("<on|off|auto>") != std::string::npos;
  command.insert(command.end(), {"-fa",
                                 !takes_words   ? (is_on ? "1" : "0")
                                 : is_automatic ? "auto"
                                 : is_on        ? "on"
                                                : "off",
                                 "-o", "jsonl"});
  command.insert(command.end(), arguments.begin(), arguments.end());
  return bench;
}

bool LlamaBench::can_measure(const std::string& flag) const {
  if (!flags::is_switch(flag) && !flag.starts_with("LLAMA_ARG_")) return true;
  const auto is_it = [&](const char* spelling) {
    const flags::Flag* known = registry_.switch_of("llama-cli", spelling);
    return known && (known->variable == flag || std::ranges::count(known->spellings, flag) > 0);
  };
  return is_it("-fa") || is_it("-tb") || std::ranges::any_of(kTranslations, is_it, &Translation::from);
}

std::string LlamaBench::warning_for(const flags::Launch& launch) const {
  Words lost;
  for (size_t i = flags::program_index(launch.command, registry_) + 1; i < launch.command.size(); ++i) {
    const std::string name = launch.command[i].substr(0, launch.command[i].find('='));
    const bool is_understood =
        base::is_among(name, {"-m", "--model", "-hf", "--hf-repo", "-hff", "--hf-file", "-c", "--ctx-size", "-p",
                              "--prompt", "-n", "--predict", "--temp", "--host", "--port"});
    if (flags::is_switch(name) && !is_understood && !can_measure(name)) lost.push_back(name);
  }
  return lost.empty() ? "" : fmt::format("warning: llama-bench measures without {}", fmt::join(lost, ", "));
}

flags::Launch LlamaBench::at_full_context(const flags::Launch& launch) const {
  flags::Launch trial = sibling(launch, has_completion_program_ ? "llama-completion" : "llama-cli");
  Words& command = trial.command;
  std::ranges::copy(model_arguments(launch, launch.applied_to(inherited_), registry_), std::back_inserter(command));
  for (const flags::Flag& flag : registry_.flags()) {
    // llama-completion refuses the server's switches, and is to be greedy whatever the command's samplers are.
    if (registry_.switch_of("llama-cli", flag.name) != &flag || flag.type == flags::Type::kPath ||
        base::is_among(registry_.sources()[flag.source].name, {"llama-server", "llama-generation"}) ||
        base::is_among(flag.name, {"--ctx-size", "--parallel"}))
      continue;
    const std::optional<std::string> value = flags::switch_value(launch.command, flag.name, registry_);
    if (value) command.push_back(flag.name);
    if (value && !value->empty())
      command.push_back(flag.name == "--override-tensor" ? all_overrides(launch.command, *value) : *value);
  }
  command.insert(command.end(), {"-c", value_of(launch, "-c").value_or("0"), "-no-cnv", "--temp", "0", "-n", "24", "-p",
                                 "The three laws of motion, in plain words, are"});
  return trial;
}

}  // namespace opscope::tune
