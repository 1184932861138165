#include "library/side_files.h"

#include "analyze/profile/has.h"
#include "analyze/tables/tables.h"
#include "write/flame.h"
#include "write/writers.h"

namespace opscope::library {
namespace {

std::string kernels_csv(const analyze::Profile& profile) {
  table::Report report;
  report.main_table = report.tables.emplace_back(analyze::throughput_table(profile)).key;
  return write::to_csv(report, {});
}

// An instrumented runtime's kernels are listed as tensor-profiler lists them.
std::string folded_stacks(const analyze::Profile& profile, const analyze::FlameNode& root) {
  std::string lines;
  if (analyze::has::only_runtime_events(profile)) {
    for (analyze::KernelSum kernel : profile.scopes.kernels) {
      std::ranges::replace(kernel.name, ';', ':');
      lines += write::folded_line("tensor;kernels;" + kernel.name, kernel.all.total_ns);
    }
  }
  if (!lines.empty()) return lines;
  const table::Table stacks = analyze::stacks_table(root);
  for (const auto& row : stacks.rows) {
    lines += write::folded_line(stacks.get<std::string>(row, "stack").value_or(""),
                                static_cast<double>(stacks.get<int64_t>(row, "self_ns").value_or(0)));
  }
  return lines;
}

}  // namespace

std::optional<SideFiles> side_files_of(const Reported& reported, std::string_view table_key) {
  const auto& [profile, report] = reported;
  if (table_key == "roofline") {
    return SideFiles{
        {".roofline.svg", base::output::kRooflineImage, write::to_roofline_svg(report)},
        {".roofline.csv", base::output::kRooflineTable,
         analyze::has::only_runtime_events(profile) ? kernels_csv(profile) : write::to_roofline_csv(report)}};
  }
  if (table_key != "flame") return std::nullopt;
  const analyze::FlameNode root = analyze::flame_tree(profile);
  return SideFiles{{".flame.svg", base::output::kFlameImage,
                    write::to_flame_svg(root, privacy::without_folders_of_files(report.heading.front()))},
                   {".flame.folded", base::output::kFlameStacks, folded_stacks(profile, root)}};
}

}  // namespace opscope::library
