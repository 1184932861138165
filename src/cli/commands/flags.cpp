#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/plural.h"
#include "base/unicode/encoding.h"
#include "base/whole_file.h"
#include "cli/options/reporting.h"
#include "cli/options/tuning.h"
#include "cli/output/terminal.h"
#include "flags/files.h"
#include "flags/migrate.h"
#include "flags/script.h"
#include "os/output_file.h"
#include "os/process.h"
#include "tune/flag_reports.h"
#include "write/cells.h"

namespace opscope::cli {
namespace {

namespace fs = std::filesystem;

struct FlagsOptions {
  std::string action;
  std::vector<std::string> subjects;
  std::vector<std::string> registries;
  std::vector<std::string> command;
  std::string format = "text";
  bool write = false;
};

int check(const FlagsOptions& options, const flags::Registry& registry) {
  flags::Problems problems;
  size_t settings = 0;
  const auto add = [&](const flags::Checked& found) {
    problems.insert(problems.end(), found.problems.begin(), found.problems.end());
    settings += found.settings;
  };
  const auto settings_of = [&](const flags::Launch& launch, const flags::Variables& inherited) {
    return flags::known_settings({launch.applied_to(inherited), launch.command, {}}, registry).size();
  };
  if (const flags::Launch launch = flags::Launch::of(options.command); options.subjects.empty())
    add({flags::check_launch(launch, {}, true, registry), settings_of(launch, os::environment())});
  for (const std::string& subject : options.subjects) {
    if (!flags::names_a_preset(subject)) {
      add(flags::check_script(flags::text_of(subject), subject, options.command, registry));
      continue;
    }
    const flags::Preset preset = flags::load_preset(subject, registry);
    add({flags::check_preset(preset, options.command, os::environment(), registry),
         settings_of(preset.launch_with(options.command, registry), {})});
  }
  if (options.format == "text") {
    for (const flags::Problem& problem : problems) print(stdout, write::printable(problem.line()) + "\n");
    const std::string checked = base::count_with_noun(settings, "setting");
    if (!problems.empty()) {
      tell(fmt::format("checked {}", checked));
    } else {
      print(stdout, settings > 0 ? fmt::format("No problems found in {}.\n", checked)
                                 : "Nothing was checked: there is no variable or switch that opscope knows.\n");
    }
  } else {
    table::Report report = tune::problems_report(problems);
    report.summary.emplace_back("settings", table::whole(settings));
    print(stdout, render(report, options.format, stdout));
  }
  return problems.empty() ? kSuccess : kThresholdFailed;
}

int migrate(const FlagsOptions& options, const flags::Registry& registry) {
  if (options.subjects.empty())
    throw base::usage_error("name the scripts to migrate, as in `opscope flags migrate run.sh`");
  for (const std::string& path : options.subjects) {
    if (!fs::is_regular_file(path)) throw base::usage_error(path + " is not a file; nothing was changed");
  }
  size_t changes = 0;
  for (const std::string& path : options.subjects) {
    if (fs::file_size(path) > flags::kMaxScriptBytes) {
      tell(path + " is past the limit of 4 MiB for a script, so it is left alone");
      continue;
    }
    const std::string before = base::read_whole_file(path, flags::kMaxScriptBytes);
    const flags::Migration migration = flags::migrate(before, path, registry);
    for (const std::string& warning : migration.warnings) tell(warning);
    if (migration.changes == 0) continue;
    changes += migration.changes;
    if (options.write) {
      os::rewrite_file(path, migration.bytes);
      tell(fmt::format("rewrote {}", path));
    } else {
      // Only UTF-16 needs decoding; any other diff then applies byte for byte.
      const auto shown = [](const std::string& bytes) {
        return base::encoding_of(bytes).unit_bytes == 1 ? bytes : base::to_utf8(bytes);
      };
      print(stdout, flags::unified_diff(shown(before), shown(migration.bytes), path));
    }
  }
  if (changes == 0) tell("nothing to change");
  if (changes > 0 && !options.write) tell("nothing was written; add --write to make these changes");
  return kSuccess;
}

int run_action(const FlagsOptions& options) {
  if (options.write && options.action != "migrate") throw base::usage_error("--write goes with `flags migrate`");
  const flags::Registry registry = flags::Registry::load(options.registries);
  if (options.action == "check") return check(options, registry);
  if (options.action == "migrate") return migrate(options, registry);
  if (options.action == "doc") {
    if (!options.subjects.empty()) throw base::usage_error("`flags doc` writes to standard output and takes no file");
    print(stdout, render(tune::reference_report(registry), options.format == "text" ? "md" : options.format, stdout));
  } else if (options.action == "list") {
    print(stdout, render(tune::list_report(registry, options.subjects), options.format, stdout));
  } else {
    if (options.subjects.size() + options.command.size() != 1)
      throw base::usage_error(
          "name one flag or preset; a switch goes after `--`, as in `opscope flags explain -- -ub`");
    const std::string& name = options.subjects.empty() ? options.command[0] : options.subjects[0];
    print(stdout, render(tune::explain_report(registry, name), options.format, stdout));
  }
  return kSuccess;
}

}  // namespace

Command flags_command() {
  static FlagsOptions options;
  return {"flags",
          "Look up, check and migrate the variables and switches that tune a program",
          "list [WORD...] | explain NAME | doc | check [FILE | PRESET...] [-- CMD] | migrate [--write] FILE...",
          {{"ACTION", "", "What to do", &options.action, {"list", "explain", "doc", "check", "migrate"}, true},
           {"NAMES", "", "Words to look for, a flag, presets or scripts; `check` takes the environment by default",
            &options.subjects},
           {"--write", "", "Make the changes that `migrate` otherwise only shows", &options.write},
           registry_option(options.registries),
           format_option(options.format)},
          {{"opscope flags check -- llama-cli -m model.gguf", "Will the variables in this shell do what they say?"},
           {"opscope flags explain GGML_CUDA_DISABLE_GRAPHS", "What turns it on?"},
           {"opscope flags migrate --write bench/*.sh", "Replace old names and values"}},
          [] { return run_action(options); },
          &options.command};
}

}  // namespace opscope::cli
