#include "tune/compare/compare.h"

#include <fmt/format.h>

#include "base/error.h"
#include "cli/options/destinations.h"
#include "cli/options/reporting.h"
#include "cli/options/tuning.h"
#include "cli/output/terminal.h"

namespace opscope::cli {
namespace {

struct CompareFlags {
  std::vector<std::string> files;
  std::string difference_path;
  std::string format = "text";
  LimitFlags limits;
};

int compare_files(const CompareFlags& options) {
  if (options.files.size() != 2) throw base::usage_error("compare takes two files: the reference, then the output");
  flags::GateSpec gate;
  options.limits.add_to(gate);
  for (const flags::Limit& limit : gate.limits) {
    if (!flags::is_error_metric(limit.metric))
      throw base::usage_error(
          fmt::format("'{}' is not an error; compare limits mae, rmse, p99, max and psnr", limit.metric));
  }
  const auto difference = side_output("-o", options.difference_path, base::output::kDifferenceImage);
  const tune::Output reference = tune::read_output(options.files[0]);
  const tune::Output output = tune::read_output(options.files[1]);
  const tune::Comparison comparison = tune::compare(reference, output);
  table::Report report = tune::comparison_report(comparison, output);
  report.heading.insert(report.heading.begin(),
                        {"opscope compare", "A: " + options.files[0], "B: " + options.files[1]});
  if (difference) {
    difference->write(tune::difference_image(reference, output));
    report.tables[0].notes.push_back(
        fmt::format("{} shows where: black is no error, and white the largest.", options.difference_path));
  }
  const std::vector<std::string> broken = tune::broken_limits(comparison, gate.limits);
  for (const std::string& reason : broken) report.notes.push_back({"threshold", "Failed: " + reason + "."});
  report.summary.push_back({"failed", !broken.empty()});
  print(stdout, render(report, options.format, stdout));
  return broken.empty() ? kSuccess : kThresholdFailed;
}

}  // namespace

Command compare_command() {
  static CompareFlags options;
  return {"compare",
          "Measure the error between two images, tensors or texts",
          "REFERENCE OUTPUT [OPTIONS]",
          {{"FILES", "", "Two files: PNG, .tensor, .npy or text", &options.files, {}, true},
           output_option("-o,--output", "FILE", "Write a PNG that shows where they differ", &options.difference_path),
           {"--max", "ERROR=N", "Exit with 1 if mae, rmse, p99 or max is larger", &options.limits.maxima},
           {"--min", "psnr=DB", "Exit with 1 if PSNR is smaller", &options.limits.minima},
           format_option(options.format)},
          {{"opscope compare whole.png tiled.png -o difference.png --min psnr=35", "What did tiling do to the image?"}},
          [] { return compare_files(options); }};
}

}  // namespace opscope::cli
