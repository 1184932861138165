#include "tune/run/fingerprint.h"

#include <fmt/format.h>

#include <filesystem>

#include "base/text.h"
#include "launch/child.h"
#include "launch/inspect.h"
#include "os/process.h"

namespace opscope::tune {
namespace {

namespace fs = std::filesystem;

// What may be stored of a command includes the paths of programs, libraries and models, and leaves out those of files
// that the program writes, which change with every run.
std::set<std::string> possible_files(const flags::Launch& launch, const flags::Disclosure& disclosure) {
  std::set<std::string> words;
  const auto add = [&](const std::string& word) {
    for (const std::string& item : base::split(word.substr(word.find('=') + 1), ',')) {
      if (!item.starts_with('-')) words.insert(item);
    }
  };
  const flags::Words shown = disclosure.command(launch.command);
  for (size_t i = 0; i < shown.size(); ++i) {
    const bool is_model = i > 0 && base::is_among(shown[i - 1], {"-m", "--model"});
    if (is_model || !shown[i].ends_with(privacy::kRedacted)) add(launch.command[i]);
    // A script for a shell names files too.
    if (i == 0 || shown[i - 1] != "-c") continue;
    words.merge(possible_files({base::split(launch.command[i], ' '), {}, {}}, disclosure));
  }
  for (const auto& [name, value] : launch.variables) {
    if (disclosure.value("", name, value) != privacy::kRedacted) add(value);
  }
  return words;
}

// A rebuild often changes only the libraries.
std::set<std::string> code_of(const std::string& program) try {
  const launch::ProgramFacts facts = launch::inspect_program(program);
  std::set<std::string> files = facts.libraries;
  files.insert(facts.path);
  return files;
} catch (const launch::StartError&) {
  return {};
}

}  // namespace

std::string fingerprint_of(const flags::Launch& launch, const flags::Disclosure& disclosure, Target& target) {
  if (!target.is_local()) {
    const std::set<std::string> files = possible_files(launch, disclosure);
    flags::Words command = {"stat", "-L", "-c", "%n %s %Y"};
    command.insert(command.end(), files.begin(), files.end());
    constexpr int64_t kPatienceNs = 120 * kSecondNs;
    return target.execute({{command, {}, {}}, kPatienceNs}).output;
  }
  std::set<std::string> files = possible_files({launch.command, launch.applied_to(os::environment()), {}}, disclosure);
  for (const std::string& word : std::set(files)) files.merge(code_of(word));
  std::string text;
  for (const std::string& file : files) {
    std::error_code missing;
    if (!fs::is_regular_file(file, missing)) continue;
    text += fmt::format("{} {} {}\n", file, fs::file_size(file, missing),
                        fs::last_write_time(file, missing).time_since_epoch().count());
  }
  return text;
}

}  // namespace opscope::tune
