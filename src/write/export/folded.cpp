// Folded stacks, weighed in nanoseconds so that short ops keep their time.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/tables/flame.h"
#include "base/error.h"
#include "write/cells.h"
#include "write/export/export.h"

namespace opscope::write {
namespace {

// Nothing escapes the separator, and a frame that ends in a number would read as a second weight.
std::string frame_name(const std::string& name) {
  std::string frame = name.empty() ? "(unnamed)" : printable(name);
  std::ranges::replace(frame, ';', ':');
  const size_t space = frame.rfind(' ');
  if (space != std::string::npos && frame.find_first_not_of("0123456789.,", space + 1) == std::string::npos)
    frame[space] = '_';
  return frame;
}

void add_stacks(const analyze::FlameNode& node, const std::string& above, bool rounds, Output& output) {
  for (const analyze::FlameNode& child : node.children) {
    const std::string stack = above + frame_name(child.name);
    const double weight = rounds ? std::round(child.self_ns) : child.self_ns;
    if (weight > 0)
      output.text += weight == std::floor(weight) ? fmt::format("{} {:.0f}\n", stack, weight)
                                                  : fmt::format("{} {}\n", stack, weight);
    output.flush_if_large();
    add_stacks(child, stack + ";", rounds, output);
  }
}

}  // namespace

void to_folded_stacks(const Exported& exported, Output& output) {
  const analyze::Profile& profile = exported.profile;
  const analyze::FlameNode root = analyze::flame_tree(profile);
  if (root.children.empty()) throw base::usage_error("there is no time to write; `opscope report` shows what there is");
  add_stacks(root, "", profile.catalog.stacks.empty(), output);
}

}  // namespace opscope::write
