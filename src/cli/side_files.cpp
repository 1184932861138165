#include "cli/side_files.h"

#include <algorithm>

#include "analyze/declared/tables.h"
#include "cli/terminal.h"
#include "write/flame.h"

namespace opscope::cli {
namespace {

std::string kernels_csv(const analyze::Profile& profile) {
  analyze::Report report;
  report.main_table = report.tables.emplace_back(throughput_table(analyze::DeclaredSums(profile))).key;
  return write::to_csv(report, {});
}

std::string save_roofline(const analyze::Profile& profile, const std::string& capture, const analyze::Report& report) {
  const bool by_kernel = analyze::is_declared_only(profile.trace);
  save(capture + ".roofline.csv", by_kernel ? kernels_csv(profile) : write::to_roofline_csv(report));
  save(capture + ".roofline.svg", write::to_roofline_svg(report));
  return "Saved as " + capture + ".roofline.svg and .csv";
}

// A declared runtime's kernels are listed as tensor-profiler lists them.
std::string folded_stacks(const analyze::Profile& profile, const analyze::FlameNode& root) {
  std::string lines;
  if (analyze::is_declared_only(profile.trace)) {
    for (analyze::KernelSum& kernel : analyze::DeclaredSums(profile).kernels) {
      std::ranges::replace(kernel.name, ';', ':');
      lines += write::folded_line("tensor;kernels;" + kernel.name, kernel.all.total_ns);
    }
  }
  if (!lines.empty()) return lines;
  const analyze::Table stacks = analyze::stacks_table(root);
  for (const auto& row : stacks.rows) {
    lines += write::folded_line(stacks.get<std::string>(row, "stack").value_or(""),
                                static_cast<double>(stacks.get<int64_t>(row, "self_ns").value_or(0)));
  }
  return lines;
}

std::string save_flame(const analyze::Profile& profile, const std::string& capture, const analyze::Report& report) {
  const analyze::FlameNode root = analyze::flame_tree(profile);
  save(capture + ".flame.folded", folded_stacks(profile, root));
  save(capture + ".flame.svg", write::to_flame_svg(root, report.heading.front()));
  return "Saved as " + capture + ".flame.svg and .folded";
}

}  // namespace

void save_side_files(const analyze::Profile& profile, const std::string& capture, analyze::Report& report) {
  for (analyze::Table& table : report.tables) {
    try {
      if (table.key == "roofline") table.notes.push_back(save_roofline(profile, capture, report));
      if (table.key == "flame") table.notes.push_back(save_flame(profile, capture, report));
    } catch (const std::runtime_error& error) {
      return report.notes.push_back({"side-files", error.what()});
    }
  }
}

}  // namespace opscope::cli
