#include "cli/side_files.h"

#include <algorithm>

#include "analyze/declared/tables.h"
#include "cli/destinations.h"
#include "privacy/anonymous.h"
#include "write/flame.h"

namespace opscope::cli {
namespace {

std::string kernels_csv(const analyze::Profile& profile) {
  analyze::Report report;
  report.main_table = report.tables.emplace_back(throughput_table(analyze::DeclaredSums(profile))).key;
  return write::to_csv(report, {});
}

// Returns the name that it has got.
std::string save_beside(const std::string& capture, const char* suffix, const base::OutputKind& kind,
                        std::string_view text) {
  const os::Destination destination = outputs().by_default(capture, suffix, kind);
  destination.write(text);
  return destination.path;
}

// Of two files whose names differ only in their extensions, the second is given by that.
std::string saved_as(const std::string& image, const std::string& data) {
  const size_t extension = data.rfind('.');
  return "Saved as " + image + " and " + data.substr(image.starts_with(data.substr(0, extension + 1)) ? extension : 0);
}

std::string save_roofline(const analyze::Profile& profile, const std::string& capture, const analyze::Report& report) {
  const bool by_kernel = analyze::is_declared_only(profile.trace);
  const std::string table = save_beside(capture, ".roofline.csv", base::output::kRooflineTable,
                                        by_kernel ? kernels_csv(profile) : write::to_roofline_csv(report));
  return saved_as(save_beside(capture, ".roofline.svg", base::output::kRooflineImage, write::to_roofline_svg(report)),
                  table);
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
  const std::string stacks =
      save_beside(capture, ".flame.folded", base::output::kFlameStacks, folded_stacks(profile, root));
  const std::string image = write::to_flame_svg(root, privacy::without_folders_of_files(report.heading.front()));
  return saved_as(save_beside(capture, ".flame.svg", base::output::kFlameImage, image), stacks);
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
