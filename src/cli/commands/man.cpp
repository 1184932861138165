#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/options/command.h"
#include "cli/output/terminal.h"

namespace opscope::cli {
namespace {

constexpr std::string_view kClosingSections = R"(.SH EXIT STATUS
0 on success, 1 if a threshold failed, 2 for bad usage or input, and 3 if the runs were too noisy to judge.
\fBrun\fR exits as its program did, or with 126 or 127 if that could not be started.
.SH ENVIRONMENT
.TP
.B NO_COLOR
Turns colour off.
.TP
.B COLUMNS
The width that text must fit.
.TP
.B OPSCOPE_RECORDER
The path of libopscope.so, if it is not where it was installed.
.TP
.B OPSCOPE_CUPTI
The path of libcupti.so, if it is not found otherwise.
.SH SEE ALSO
The manual in share/doc/opscope.
)";

std::string roff(std::string_view text) {
  std::string escaped = "\\&";
  for (const char c : text) escaped += c == '-' ? "\\-" : c == '\\' ? "\\e" : c == '\'' ? "\\(aq" : std::string(1, c);
  return escaped;
}

std::string man_page(const std::vector<Command>& commands) {
  std::string page = fmt::format(
      ".TH OPSCOPE 1 \"\" \"opscope {}\"\n.SH NAME\nopscope \\- profiler for tensor runtimes\n.SH SYNOPSIS\n",
      OPSCOPE_VERSION);
  for (const Command& command : commands)
    page += fmt::format(".B opscope {}\n{}\n.br\n", command.name, roff(command.usage));
  page +=
      fmt::format(".SH DESCRIPTION\n{}.\nThe program needs no patch, rebuild or root.\n.SH COMMANDS\n", roff(kSummary));
  for (const Command& command : commands) {
    page += fmt::format(".SS {}\n{}.\n", command.name, roff(command.summary));
    for (const Option& option : command.options) {
      const std::string choices = option.choices.empty() ? "" : fmt::format(": {}", fmt::join(option.choices, ", "));
      page +=
          fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}.\n", roff(fmt::format("{}", fmt::join(option.spellings(), ", "))),
                      option.value_name, roff(option.help + choices));
    }
    for (const Example& example : command.examples) {
      page += fmt::format(".PP\n{}\n.RS\n.EX\n{}\n.EE\n.RE\n", roff(example.purpose), roff(example.command));
    }
  }
  return page + std::string(kClosingSections);
}

}  // namespace

Command man_command(const std::vector<Command>& all) {
  return {"man", "Print the man page", "", {}, {{"opscope man | man -l -", "Read it without installing"}}, [&all] {
            print(stdout, man_page(all));
            return kSuccess;
          }};
}

}  // namespace opscope::cli
