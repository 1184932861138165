// What becomes of a search's winner: the diff that explains it, and its preset.
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/whole_file.h"
#include "flags/files.h"
#include "flags/gpu_request.h"
#include "flags/preset_writer.h"
#include "library/results.h"
#include "tune/compare/png.h"
#include "tune/gate/verdict.h"
#include "tune/tuner.h"

namespace opscope::tune {
namespace {

namespace fs = std::filesystem;

// A gate lies halfway to the baseline, but wide enough for drift and not so wide that it lets much through.
constexpr double kLeastGateMargin = 0.1;
constexpr double kMostGateMargin = 0.25;

}  // namespace

table::Report Tuner::explain(const SearchResult& result) {
  const std::array candidates = {space_.baseline(), result.winner};
  const double pair_seconds = result.records.at(candidates[0]).seconds + result.records.at(candidates[1]).seconds;
  const auto pairs =
      static_cast<size_t>(std::clamp((request_.budget_seconds - result.seconds) / pair_seconds, 1.0, 2.0));
  std::array<analyze::DiffSide, 2> sides;
  request_.tell("recording the baseline and the winner, to compare their ops");
  for (size_t turn = 0; turn < 2 * pairs; ++turn) {
    const size_t side = (turn + 1) / 2 % 2;
    const auto is_capture = [](const std::string& path) { return path.ends_with(".opscope"); };
    if (!runner_.target().is_local() && std::ranges::none_of(request_.settings.fetches, is_capture))
      throw base::system_failure(
          "on another device, it needs a command that runs under `opscope run`, and --fetch for its capture");
    const Measurement run =
        runner_.measure(measured_launch(candidates[side]), fmt::format("diff {}", turn + 1), timeout_ns(), true);
    if (run.captures.empty())
      throw base::system_failure("under the recorder " +
                                 (run.failures.empty() ? "it left no capture" : run.failures[0].text));
    analyze::DiffInput& input = sides[side].emplace_back(library::open(run.captures[0]));
    input.run.name = space_.describe(candidates[side]);
    if (input.outline.survey.splits == 0) throw base::system_failure("the recorder saw no graph in this program");
  }
  analyze::DiffOptions options;
  options.top = 8;
  return library::diff(sides[0], sides[1], options).report;
}

SavedPreset Tuner::save_preset(const SearchResult& result, const os::Destination& destination, os::Outputs& outputs) {
  flags::Preset preset = space_.preset_of(result.winner);
  const double speedup = result.baseline_cost / result.winner_cost;
  const auto shown = [&](double cost) { return format_amount(figure(cost).value, figure(cost).quantity()); };
  preset.description = fmt::format("Tuned for {}: {}, against {} before", request_.objective, shown(result.winner_cost),
                                   shown(result.baseline_cost));
  preset.gate = request_.gate;
  if (std::string& file = preset.gate.load.requests_file; !file.empty() && !destination.is_stream())
    file = fs::proximate(file, fs::absolute(destination.path).parent_path()).generic_string();
  preset.gate.allow_fallback |= baseline_falls_back();
  preset.gate.needs_gpu |=
      journal_.fact(Journal::kGpu) && flags::gpu_request_of(preset.launch) != flags::GpuRequest::kRefuses;
  flags::Limit limit =
      figure(result.winner_cost * (1 + std::clamp((speedup - 1) / 2, kLeastGateMargin, kMostGateMargin)));
  limit.value = flags::to_number(fmt::format("{:.3g}", limit.value)).value_or(limit.value);
  preset.gate.set(limit);
  const std::string stem = destination.is_stream() ? "tuned" : fs::path(destination.path).replace_extension().string();
  if (!preset.gate.output.empty()) {
    const std::string suffix = ".reference" + fs::path(preset.gate.output).extension().string();
    std::string path = stem + suffix;
    if (std::error_code missing; !fs::equivalent(reference_path(), path, missing)) {
      const os::Destination reference = outputs.by_default(stem, suffix, base::output::kReference);
      reference.write(without_png_texts(base::read_whole_file(reference_path(), kMaxProductBytes)));
      path = reference.path;
    }
    preset.gate.reference = fs::path(path).filename().string();
  }
  const os::Destination private_file = outputs.by_default(stem, ".private.toml", base::output::kPrivateValues);
  const flags::PresetTexts texts =
      flags::to_toml(preset, disclosure_, registry_, fs::path(private_file.path).filename().string());
  if (!texts.private_values.empty()) private_file.write(texts.private_values);
  destination.write(texts.preset);
  return {destination.path, texts.private_values.empty() ? "" : private_file.path};
}

}  // namespace opscope::tune
