#include "tune/run/llama_bench.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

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

constexpr std::array<Translation, 21> kTranslations = {{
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
    {"-lzm", "-lzm"},
    {"--no-host", "--no-host", "1"},
}};

// What is on unless a switch or a variable turns it off.
struct Negation {
  const char* from;
  const char* variable;
  const char* to;
  const char* value;
};

constexpr std::array<Negation, 4> kNegations = {{
    {"-nkvo", "LLAMA_ARG_KV_OFFLOAD", "-nkvo", "1"},
    {"--no-op-offload", "LLAMA_ARG_OP_OFFLOAD", "-nopo", "1"},
    {"--no-mmap", "LLAMA_ARG_MMAP", "-mmp", "0"},
    {"--no-repack", "LLAMA_ARG_REPACK", "--repack", "0"},
}};

// LLAMA_ARG_NO_MMAP for LLAMA_ARG_MMAP.
std::string negated(const std::string& variable) {
  constexpr std::string_view kPrefix = "LLAMA_ARG_";
  return fmt::format("{}NO_{}", kPrefix, variable.substr(kPrefix.size()));
}

Words model_arguments(const flags::Launch& launch, const flags::Variables& variables, const flags::Registry& registry) {
  Words words;
  for (const auto& [brief, full] : {std::pair{"-m", "--model"}, {"-hf", "--hf-repo"}, {"-hff", "--hf-file"}}) {
    std::optional<std::string> value = flags::switch_value(launch.command, brief, registry);
    if (!value) value = flags::switch_value(launch.command, full, registry);
    if (value) words.insert(words.end(), {brief, *value});
  }
  for (const auto& [brief, name] :
       {std::pair{"-m", "LLAMA_ARG_MODEL"}, {"-hf", "LLAMA_ARG_HF_REPO"}, {"-hff", "LLAMA_ARG_HF_FILE"}}) {
    if (std::ranges::count(words, brief) == 0 && variables.contains(name))
      words.insert(words.end(), {brief, variables.at(name)});
  }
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

bool waits_for_input(const std::string& tool) { return base::is_among(tool, {"llama-cli", "llama-server"}); }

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
                                           flags::shell_words(sibling(launch, "llama-bench").command),
                                           quotable_last_line(bench_help_)));
  }
  std::string help = help_of("llama-completion");
  has_completion_program_ = help.find("--ctx-size") != std::string::npos;
  if (!has_completion_program_) help = help_of("llama-cli");
  const size_t line = std::min(help.find("--flash-attn"), help.size());
  attention_is_automatic_ = help.find("auto", line) < help.find('\n', line);
  for (const flags::Flag* lost : lost_variables(launch)) {
    // The others are about sampling and serving, which llama-bench is known to leave out.
    if (registry_.sources()[lost->source].name != "llama" && !base::contains(lost->name, "_SPEC_") &&
        !base::contains(lost->name, "DRAFT"))
      continue;
    throw base::usage_error(
        fmt::format("llama-bench has nothing like {}, and would measure something else. Unset it, or measure the "
                    "server itself with --clients 1",
                    lost->name));
  }
}

flags::Launch LlamaBench::sibling(const flags::Launch& launch, const std::string& name) const {
  flags::Launch other = launch;
  other.command = flags::head_of(launch.command, registry_);
  const bool is_unified = other.command.size() > flags::program_index(launch.command, registry_) + 1;
  other.command.back() = is_unified ? name.substr(name.find('-') + 1)
                                    : std::filesystem::path(other.command.back()).replace_filename(name).string();
  return other;
}

bool LlamaBench::is_turned_off(const flags::Launch& launch, const std::string& negation,
                               const std::string& variable) const {
  const flags::Variables variables = launch.applied_to(inherited_);
  return flags::switch_value(launch.command, negation, registry_) || variables.contains(negated(variable)) ||
         (variables.contains(variable) && flags::meant_as_on(variables.at(variable)) == false);
}

// The other programs fit what was not placed by hand, unless told not to. llama-bench fits only if it is told to, and
// then places everything anew.
void LlamaBench::add_fitting(const flags::Launch& launch, Words& command) const {
  const std::optional<std::string> fit = value_of(launch, "--fit");
  const bool is_placed = std::ranges::any_of(command, [](const std::string& word) {
    return base::is_among(word, {"-ngl", "-ncmoe", "-ot", "-ts"});
  });
  if (is_placed || (fit && flags::meant_as_on(*fit) == false)) return;
  const std::optional<std::string> margins = value_of(launch, "-fitt");
  const Words each = base::split(margins.value_or("1024"), ',');
  const bool can_fit = base::contains(bench_help_, "--fit-target");
  if (!can_fit && !fit && !margins) return;
  if (!can_fit || each.empty() || std::ranges::count(each, each[0]) != std::ssize(each)) {
    throw base::usage_error(
        fmt::format("this llama-bench cannot fit a model {}. Place the layers with -ngl, or measure the server itself "
                    "with --clients 1",
                    can_fit ? "with a margin of its own for each device" : "as --fit does"));
  }
  const std::string context = value_of(launch, "-c").value_or("0");
  command.insert(command.end(),
                 {"-fitt", each[0], "-fitc", context != "0" ? context : value_of(launch, "-fitc").value_or("4096")});
}

std::vector<const flags::Flag*> LlamaBench::lost_variables(const flags::Launch& launch) const {
  std::vector<const flags::Flag*> lost;
  for (const auto& [name, value] : launch.applied_to(inherited_)) {
    const flags::Flag* flag = name.starts_with("LLAMA_ARG_") ? registry_.variable(name) : nullptr;
    const bool is_understood = base::is_among(name, {"LLAMA_ARG_MODEL", "LLAMA_ARG_HF_REPO", "LLAMA_ARG_HF_FILE",
                                                     "LLAMA_ARG_CTX_SIZE", "LLAMA_ARG_N_PARALLEL", "LLAMA_ARG_PORT"});
    if (flag && !is_understood && !can_measure(name)) lost.push_back(flag);
  }
  return lost;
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
  for (const Negation& rule : kNegations) {
    if (is_turned_off(launch, rule.from, rule.variable) && can_measure(rule.from))
      command.insert(command.end(), {rule.to, rule.value});
  }
  add_fitting(launch, command);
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
  const auto negates = [&](const Negation& rule) {
    const bool has_switch = rule.to != std::string_view("--repack") || base::contains(bench_help_, rule.to);
    return has_switch && (is_it(rule.from) || flag == rule.variable || flag == negated(rule.variable));
  };
  return std::ranges::any_of(std::array{"-fa", "-tb", "--fit", "-fitt", "-fitc"}, is_it) ||
         std::ranges::any_of(kTranslations, is_it, &Translation::from) || std::ranges::any_of(kNegations, negates);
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
  for (const flags::Flag* variable : lost_variables(launch)) lost.push_back(variable->name);
  if (lost.empty()) return "";
  return fmt::format("warning: llama-bench measures without {}{}", fmt::join(lost, ", "),
                     flags::tool_of(launch.command, registry_) == "llama-server"
                         ? "; with --clients N, the server itself is measured"
                         : "");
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
