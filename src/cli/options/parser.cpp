#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include <algorithm>

#include "base/error.h"
#include "capture/profile_switch.h"
#include "cli/options/command.h"
#include "cli/options/destinations.h"
#include "os/process.h"
#include "privacy/redact.h"

namespace opscope::cli {
namespace {

class HelpFormatter : public CLI::Formatter {
 public:
  explicit HelpFormatter(std::string usage) : usage_(std::move(usage)) { column_width(26); }
  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return "\nUsage: " + usage_ + "\n";
  }
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_option_text().empty() ? "" : " " + option->get_option_text();
  }

 private:
  std::string usage_;
};

std::string list_examples(const std::vector<Example>& examples) {
  std::string text = examples.empty() ? "" : "Examples:";
  for (const Example& example : examples) text += fmt::format("\n  # {}\n  {}", example.purpose, example.command);
  return text;
}

void declare(CLI::App& app, const Option& option) {
  std::string help = option.help;
  if (!option.choices.empty()) help += ": " + CLI::detail::join(option.choices, ", ");
  if (bool* const* flag = std::get_if<bool*>(&option.target)) {
    app.add_flag(option.names, **flag, help);
    return;
  }
  auto* const* list = std::get_if<std::vector<std::string>*>(&option.target);
  CLI::Option* added = list ? app.add_option(option.names, **list, help)
                            : app.add_option(option.names, *std::get<std::string*>(option.target), help);
  added->option_text(option.value_name)->required(option.required);
  if (list) added->allow_extra_args(option.takes_several || option.is_positional());
  if (option.choices.empty()) return;
  if (list) added->delimiter(',');
  if (!option.takes_others) added->check(CLI::IsMember(option.choices));
}

// The program starts after `--`, or at the first word that is neither an option nor an option's value, unless the
// command takes such words itself.
void take_program(const Command& command, std::vector<std::string>& arguments) {
  size_t at = 1;
  if (std::ranges::any_of(command.options, &Option::is_positional))
    at = static_cast<size_t>(std::ranges::find(arguments, "--") - arguments.begin());
  for (; at < arguments.size() && arguments[at].starts_with('-') && arguments[at] != "--"; ++at) {
    const auto takes_value = [&](const Option& option) {
      return !std::holds_alternative<bool*>(option.target) && std::ranges::count(option.spellings(), arguments[at]) > 0;
    };
    at += std::ranges::any_of(command.options, takes_value) ? 1 : 0;
  }
  if (at >= arguments.size()) return;
  const auto first = arguments.begin() + static_cast<ptrdiff_t>(at);
  command.program->assign(first + (*first == "--" ? 1 : 0), arguments.end());
  arguments.erase(first, arguments.end());
  if (command.typed_options) *command.typed_options = arguments;
}

// An empty value comes from a shell variable that is not set. To take it for no option would turn a check off.
void refuse_empty_values(const Command& command, const std::vector<std::string>& arguments) {
  const auto is_option = [&](std::string_view word) {
    return std::ranges::any_of(command.options,
                               [&](const Option& it) { return std::ranges::count(it.spellings(), word) > 0; });
  };
  for (size_t at = 1; at < arguments.size(); ++at) {
    const std::string& word = arguments[at];
    const bool is_joined = word.ends_with('=') && is_option(word.substr(0, word.size() - 1));
    if (!is_joined && !word.empty()) continue;
    const std::string option = is_joined ? word.substr(0, word.size() - 1) : arguments[at - 1];
    throw base::usage_error(
        fmt::format("{} is empty; is a shell variable not set?",
                    is_option(option) ? "the value of " + option : fmt::format("argument {}", at + 1)));
  }
}

void declare_inputs(const Command& command) {
  for (const Option& option : command.options) {
    if (option.is_output || !option.choices.empty()) continue;
    if (std::string* const* value = std::get_if<std::string*>(&option.target)) outputs().add_input(**value);
    if (auto* const* values = std::get_if<std::vector<std::string>*>(&option.target))
      add_inputs_of(flags::Launch{**values, {}, {}});
  }
  if (!command.program) return;
  // Such as LLAMA_ARG_MODEL. The names of opscope's own outputs are not among them.
  flags::Variables variables = os::environment();
  std::erase_if(variables, [](const auto& it) {
    return it.first == capture::kProfileVariable || !privacy::is_runtime_variable(it.first + "=");
  });
  add_inputs_of(flags::Launch{*command.program, variables, {}});
}

}  // namespace

void add_force_option(Command& command) {
  if (std::ranges::none_of(command.options, [](const Option& it) { return it.is_output && it.value_name == "FILE"; }))
    return;
  command.options.push_back({"--force", "",
                             "Let an output replace a file that opscope did not write, unless that is an input",
                             &outputs().force});
}

std::vector<std::string> Option::spellings() const { return CLI::detail::split(names, ','); }

int parse_and_run(const std::vector<Command>& commands, std::vector<std::string> arguments) {
  CLI::App app(kSummary, "opscope");
  app.formatter(std::make_shared<HelpFormatter>("opscope COMMAND [OPTIONS]"));
  app.set_version_flag("--version", "opscope " OPSCOPE_VERSION);
  app.require_subcommand(1, 1);
  std::vector<Example> examples;
  const Command* chosen = nullptr;
  for (const Command& command : commands) {
    CLI::App* sub = app.add_subcommand(command.name, command.summary)->group(command.is_hidden ? "" : "Commands");
    sub->formatter(std::make_shared<HelpFormatter>(fmt::format("opscope {} {}", command.name, command.usage)));
    sub->footer(list_examples(command.examples));
    for (const Option& option : command.options) declare(*sub, option);
    if (!command.examples.empty() && examples.size() < 3) examples.push_back(command.examples.front());
    if (!arguments.empty() && arguments[0] == command.name) chosen = &command;
  }
  app.footer(list_examples(examples) + "\n\n`opscope COMMAND --help` says more.");

  if (arguments.empty()) {
    fmt::print(stderr, "{}", app.help());
    return kBadUsage;
  }
  if (!chosen && !arguments[0].starts_with('-')) {
    throw base::usage_error(
        fmt::format("'{}' is not a command; see `opscope --help`. To profile a program, write `opscope run -- {} …`",
                    arguments[0], arguments[0]));
  }
  if (chosen && chosen->program) take_program(*chosen, arguments);
  if (chosen) refuse_empty_values(*chosen, arguments);
  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ParseError& error) {
    throw base::usage_error(fmt::format("{}; see `opscope {}--help`", error.what(), chosen ? chosen->name + " " : ""));
  }
  if (!chosen) throw base::usage_error("the command must come first; see `opscope --help`");
  declare_inputs(*chosen);
  return chosen->run();
}

}  // namespace opscope::cli
