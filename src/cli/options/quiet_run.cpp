#include "cli/options/quiet_run.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "base/text.h"
#include "cli/options/roofs.h"
#include "flags/disclosure.h"
#include "privacy/quoting.h"
#include "tune/run/target.h"

namespace opscope::cli {
namespace {

std::string end_of_log(const std::string& path, const std::string& command) {
  constexpr size_t kShownBytes = 1500;
  const std::string log = tune::read_log(path);
  const flags::Words hidden =
      flags::Disclosure(flags::Registry::shipped()).hidden_values(flags::Launch::of(base::split(command, ' ')));
  flags::Words lines = base::split(log.substr(log.size() - std::min(log.size(), kShownBytes)), '\n');
  if (log.size() > kShownBytes && lines.size() > 1) lines.erase(lines.begin());
  for (std::string& line : lines) line = privacy::quotable(line, kShownBytes, hidden);
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace

std::string record_quietly(const launch::Child& child, const std::string& path, const std::string& title) {
  const launch::Recorded recorded = launch::record({child, {path, base::output::kCapture}, as_lines(cached_roofs())});
  const capture::RunEnd& end = recorded.end;
  if (end.interrupted_by != 0) throw launch::StartError("interrupted", 128 + end.interrupted_by);
  if (!recorded.warning.empty()) throw base::system_failure(recorded.warning);
  if (end.status != 0 || end.killed_by != 0) {
    throw base::system_failure(fmt::format(
        "{} ended with status {}. Its last output:\n{}", title, end.killed_by ? 128 + end.killed_by : end.status,
        end_of_log(child.log_path, fmt::format("{}", fmt::join(child.command, " ")))));
  }
  return recorded.path;
}

}  // namespace opscope::cli
