// What a command declares about itself. Parsing, help, completions and the man page are all made from this, and
// only parser.cpp sees the parsing library, which is slow to compile.
#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

namespace opscope::cli {

constexpr int kSuccess = 0;
constexpr int kThresholdFailed = 1;
constexpr int kBadUsage = 2;
constexpr int kTooNoisy = 3;

struct Option {
  std::string names;  // `-o,--output`, or a word in capitals for a positional argument
  std::string value_name;
  std::string help;
  std::variant<bool*, std::string*, std::vector<std::string>*> target;
  std::vector<std::string> choices = {};
  bool required = false;
  bool takes_several = false;  // in a row, rather than by being repeated
  bool takes_others = false;   // than its choices
  // Its value names what the command writes. Every other value may name an input, which no output may then replace.
  bool is_output = false;

  bool is_positional() const { return !names.starts_with('-'); }
  std::vector<std::string> spellings() const;
};

inline Option output_option(std::string names, std::string value_name, std::string help,
                            decltype(Option::target) target) {
  Option option{std::move(names), std::move(value_name), std::move(help), target};
  option.is_output = true;
  return option;
}

struct Example {
  std::string command;
  std::string purpose;
};

struct Command {
  std::string name;
  std::string summary;
  std::string usage;
  std::vector<Option> options;
  std::vector<Example> examples;
  std::function<int()> run;
  std::vector<std::string>* program = nullptr;        // receives the command line that follows the options
  std::vector<std::string>* typed_options = nullptr;  // receives the words before that, from the command's name on
  bool is_hidden = false;                             // from the help
};

// Each keeps its options' values for the life of the process.
Command run_command();
Command report_command();
Command diff_command();
Command view_command();
Command export_command();
Command query_command();
Command peak_command();
Command bench_command();
Command predict_command();
Command attach_command();
Command hold_command();
Command top_command();
Command doctor_command();
Command replay_command();
Command completions_command(const std::vector<Command>& all);
Command man_command(const std::vector<Command>& all);

// Gives --force to a command that has an output.
void add_force_option(Command& command);

// Runs the command that the arguments name, or prints help or an error. Returns the exit status.
int parse_and_run(const std::vector<Command>& commands, std::vector<std::string> arguments);

constexpr const char* kSummary = "Shows which op, tensor and layer takes a tensor program's time, and what to change";

}  // namespace opscope::cli
