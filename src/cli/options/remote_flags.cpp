#include "cli/options/remote_flags.h"

#include <fmt/format.h>

#include "base/error.h"
#include "cli/output/terminal.h"
#include "flags/shell_syntax.h"

namespace opscope::cli {

Option prefix_option(std::string* prefix) {
  return {"--prefix", "COMMAND", "Run on another machine, through a command such as 'ssh box' or 'adb shell'", prefix};
}

Option directory_option(std::string* directory) {
  return {"--directory", "FOLDER", "The folder to run in on that machine", directory};
}

std::vector<Option> RemoteFlags::options() {
  return {prefix_option(&prefix_),
          directory_option(&directory_),
          {"--recorder", "FILE", "A build of libopscope.so for that machine, as a phone needs", &recorder_}};
}

void RemoteFlags::check(const std::vector<std::string>& typed_options, const std::vector<Option>& local_only) const {
  if (!is_given() && !(directory_.empty() && recorder_.empty()))
    throw base::usage_error(fmt::format("{} needs --prefix", directory_.empty() ? "--recorder" : "--directory"));
  for (const std::string& word : is_given() ? typed_options : std::vector<std::string>()) {
    const std::string name = word.substr(0, word.find('='));
    if (std::ranges::any_of(local_only, [&](const Option& it) { return std::ranges::count(it.spellings(), name) > 0; }))
      throw base::usage_error(name + " does not work with --prefix; install opscope on that machine, and run it there");
  }
}

std::unique_ptr<remote::Machine> RemoteFlags::connect(const std::string& program) const {
  return std::make_unique<remote::Machine>(remote::Address{flags::split_words(prefix_), directory_, recorder_},
                                           program);
}

RoofSite roof_site_of(const remote::Machine& machine) {
  const auto measure = [&machine](const device::PeakRequest& request) -> std::vector<model::Roof> {
    try {
      ProgressLine line(true);
      line.show("Measuring the other machine's roofs", 0);
      return machine.measure_roofs(request, tell);
    } catch (const std::runtime_error& error) {
      tell(fmt::format("cannot measure the other machine's roofs: {}; --roof gives them to a report", error.what()));
      return {};
    }
  };
  return {this_machine().cache_path + "-remote-" + machine.key(), measure};
}

}  // namespace opscope::cli
