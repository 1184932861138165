#include "cli/options/roofs.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "base/unicode/encoding.h"
#include "base/whole_file.h"
#include "cli/output/terminal.h"
#include "device/peak.h"
#include "launch/recording.h"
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

void update_cache(const std::vector<model::Roof>& measured) {
  std::vector<model::Roof> all = cached_roofs();
  // OPSCOPE_ROOFS may name a list that the user has begun.
  const bool holds_roofs = !all.empty();
  std::erase_if(
      all, [&](const model::Roof& old) { return std::ranges::count(measured, old.device, &model::Roof::device) > 0; });
  all.insert(all.end(), measured.begin(), measured.end());
  std::error_code ignored;
  fs::create_directories(fs::path(roof_cache_path()).parent_path(), ignored);
  os::Destination{roof_cache_path(), base::output::kRoofs, holds_roofs}.write(
      fmt::format("# Measured by `opscope peak`, in GB/s and GFLOP/s.\n{}\n", fmt::join(as_lines(all), "\n")));
}

}  // namespace

std::string roof_cache_path() {
  if (const char* chosen = std::getenv("OPSCOPE_ROOFS")) return chosen;
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  const fs::path folder = cache && *cache ? fs::path(cache) : fs::path(home ? home : ".") / ".cache";
  return (folder / "opscope" / ("roofs-" + device::machine_key())).string();
}

std::vector<model::Roof> cached_roofs() {
  try {
    return read_roofs(roof_cache_path());
  } catch (const std::runtime_error&) {
    return {};
  }
}

std::vector<model::Roof> measure_and_cache(bool cpu, const DeviceChoice& choice) {
  std::vector<model::Roof> roofs;
  const auto attempt = [&](std::string_view what, auto measure) {
    try {
      ProgressLine line(true);
      for (const model::Roof& roof :
           measure([&](double done) { line.show(fmt::format("Measuring {} roofs", what), done); }))
        roofs.push_back(roof);
    } catch (const std::runtime_error& error) {
      tell(fmt::format("cannot measure {} roofs: {}", what, error.what()));
    }
  };
  if (cpu) attempt("the CPU's", device::measure_cpu);
  // Cards of one kind share their roofs, whichever API reaches them.
  std::set<std::string> measured;
  for (const device::DeviceApi& api : device::kDeviceApis) {
    if (!choice.has_api(api.name)) continue;
    attempt(api.name, [&](const device::Progress& progress) {
      return api.measure([&](const device::DeviceName& device) {
        const bool wanted = choice.has_device(device) && measured.insert(device.name).second;
        if (wanted) progress(0);
        return wanted;
      });
    });
  }
  try {
    if (!roofs.empty()) update_cache(roofs);
  } catch (const std::runtime_error& error) {
    tell(fmt::format("{}; set OPSCOPE_ROOFS to a file that can be written", error.what()));
  }
  return roofs;
}

std::vector<model::Roof> add_missing_roofs(const analyze::Profile& profile, const std::string& path) {
  const model::Run& run = profile.catalog.run;
  if (!run.why_incomplete.empty() || !run.experiments.empty()) return {};
  const auto lacks = [&](const std::string& device) {
    return std::ranges::count(std::span(run.roofs).first(run.roofs.size() - run.given_roofs), device,
                              &model::Roof::device) == 0;
  };
  const bool cpu = profile.survey.splits > 0 && lacks("CPU");
  std::vector<model::Device> devices = run.devices;
  std::erase_if(devices, [&](const model::Device& device) {
    return !lacks(device.description) || std::ranges::count(profile.survey.device_backends, device.backend) == 0;
  });
  const DeviceChoice in_use{[&](std::string_view api) {
                              return std::ranges::any_of(devices,
                                                         [&](const auto& it) { return it.backend.starts_with(api); });
                            },
                            [&](const device::DeviceName& it) {
                              return std::ranges::count(devices, it.name, &model::Device::description) > 0;
                            }};
  std::vector<model::Roof> measured = measure_and_cache(cpu, in_use);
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
