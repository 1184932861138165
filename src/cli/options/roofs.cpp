#include "cli/options/roofs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "base/unicode/encoding.h"
#include "base/whole_file.h"
#include "cli/output/terminal.h"
#include "device/peak.h"
#include "launch/capture_file.h"
#include "os/conventions.h"
#include "os/output_file.h"

namespace opscope::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxFileBytes = size_t{256} << 10;
constexpr std::string_view kForm =
    "DEVICE:KIND=RATE, such as CPU:memory=41.5; the kinds are memory, cache, h2d, d2h, f32, tf32, f16 and int8";

// With any line ends, or the Ctrl-Z with which DOS ends a file, and without the spaces around them.
std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\r\n\x1A"), text.size());
    lines.emplace_back(base::trim(text.substr(0, end)));
    text.remove_prefix(std::min(text.size(), end + (text.substr(end, 2) == "\r\n" ? 2 : 1)));
  }
  return lines;
}

std::vector<model::Roof> read_roofs(const std::string& path) {
  std::vector<model::Roof> roofs;
  const std::vector<std::string> lines = lines_of(base::to_utf8(base::read_whole_file(path, kMaxFileBytes)));
  for (size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].empty() || lines[i].starts_with('#')) continue;
    const std::optional<model::Roof> roof = model::parse_roof(lines[i]);
    if (!roof)
      throw base::broken_input(fmt::format("{}, line {}: '{}' is not {}", path, i + 1, lines[i].substr(0, 80), kForm));
    roofs.push_back(*roof);
  }
  if (roofs.empty()) throw base::broken_input(fmt::format("{} holds no roof; each line is {}", path, kForm));
  return roofs;
}

void update_cache(const RoofSite& site, const std::vector<model::Roof>& measured) {
  std::vector<model::Roof> all = cached_roofs(site);
  // OPSCOPE_ROOFS may name a list that the user has begun.
  const bool holds_roofs = !all.empty();
  std::erase_if(
      all, [&](const model::Roof& old) { return std::ranges::count(measured, old.device, &model::Roof::device) > 0; });
  all.insert(all.end(), measured.begin(), measured.end());
  std::error_code ignored;
  fs::create_directories(fs::path(site.cache_path).parent_path(), ignored);
  os::Destination{site.cache_path, base::output::kRoofs, holds_roofs}.write(
      fmt::format("# Measured by `opscope peak`, in GB/s and GFLOP/s.\n{}\n", fmt::join(as_lines(all), "\n")));
}

std::string roof_cache_path() {
  if (const char* chosen = std::getenv("OPSCOPE_ROOFS")) return chosen;
  return (cache_folder() / ("roofs-" + device::machine_key())).string();
}

std::vector<model::Roof> measure_here(const device::PeakRequest& request) {
  std::optional<ProgressLine> line;
  const auto show = [&](std::string_view what, double done) {
    (line ? *line : line.emplace(true)).show(fmt::format("Measuring {} roofs", what), done);
  };
  return device::measure_roofs(request, show, [&](const std::string& message) {
    line.reset();
    tell(message);
  });
}

}  // namespace

fs::path cache_folder() {
  const char* cache = std::getenv(os::kCacheVariable);
  const char* home = std::getenv(os::kHomeVariable);
  return (cache && *cache ? fs::path(cache) : fs::path(home ? home : ".") / ".cache") / "opscope";
}

RoofSite this_machine() { return {roof_cache_path(), measure_here}; }

std::vector<model::Roof> cached_roofs(const RoofSite& site) {
  try {
    return read_roofs(site.cache_path);
  } catch (const std::runtime_error&) {
    return {};
  }
}

std::vector<model::Roof> measure_and_cache(const device::PeakRequest& request, const RoofSite& site) {
  std::vector<model::Roof> roofs = site.measure(request);
  try {
    if (!roofs.empty()) update_cache(site, roofs);
  } catch (const std::runtime_error& error) {
    tell(fmt::format("{}; set OPSCOPE_ROOFS to a file that can be written", error.what()));
  }
  return roofs;
}

std::vector<model::Roof> add_missing_roofs(const analyze::Profile& profile, const std::string& path,
                                           const RoofSite& site) {
  const model::Run& run = profile.catalog.run;
  if (!run.why_incomplete.empty() || !run.experiments.empty()) return {};
  const auto lacks = [&](const std::string& device) {
    return std::ranges::count(std::span(run.roofs).first(run.roofs.size() - run.given_roofs), device,
                              &model::Roof::device) == 0;
  };
  device::PeakRequest request{.cpu = profile.survey.splits > 0 && lacks("CPU"), .software = true};
  for (const model::Device& used : run.devices) {
    if (!lacks(used.description) || std::ranges::count(profile.survey.device_backends, used.backend) == 0) continue;
    request.devices.insert(used.description);
    for (const device::DeviceApi& api : device::kDeviceApis) {
      if (used.backend.starts_with(api.name)) request.apis.emplace(api.name);
    }
  }
  if (!request.cpu && request.apis.empty()) return {};
  std::vector<model::Roof> measured = measure_and_cache(request, site);
  if (!measured.empty()) launch::append_roofs(path, as_lines(measured));
  return measured;
}

std::vector<model::Roof> roofs_from_argument(const std::string& argument) {
  if (const std::optional<model::Roof> roof = model::parse_roof(argument)) return {*roof};
  if (std::error_code ignored; fs::exists(argument, ignored)) return read_roofs(argument);
  throw base::usage_error(fmt::format("--roof takes a file or {}; '{}' is neither", kForm, argument));
}

std::vector<std::string> as_lines(const std::vector<model::Roof>& roofs) {
  std::vector<std::string> lines(roofs.size());
  std::ranges::transform(roofs, lines.begin(), model::format_roof);
  return lines;
}

}  // namespace opscope::cli
