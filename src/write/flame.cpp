#include "write/flame.h"

#include <fmt/format.h>

#include <algorithm>

#include "table/units.h"
#include "write/cells.h"
#include "write/text_layout.h"

namespace opscope::write {
namespace {

using analyze::FlameNode;

constexpr double kFlameWidth = 1200;
constexpr double kMargin = 10;
constexpr double kFlameTop = 36;
constexpr double kRowHeight = 20;
constexpr double kCharacterWidth = 6.7;
constexpr double kNarrowest = 0.2;

// The same name has the same colour wherever it stands, whatever its number. Compilation and unexplained time stand
// out.
std::string colour_of(std::string_view name) {
  if (name.starts_with("compile ") || name == "(compiling)") return "#8fb8e8";
  if (name.starts_with('(') || name == "all") return "#d4d4d4";
  uint32_t hash = 2166136261;
  for (const char c : name.substr(0, name.find_last_not_of("0123456789") + 1))
    hash = (hash ^ static_cast<unsigned char>(c)) * 16777619;
  return fmt::format("rgb({},{},{})", 235 + hash % 21, 130 + (hash >> 8) % 105, 70 + (hash >> 16) % 60);
}

size_t levels_of(const FlameNode& node, double least_ns) {
  size_t below = 0;
  for (const FlameNode& child : node.children) {
    if (child.total_ns >= least_ns) below = std::max(below, levels_of(child, least_ns));
  }
  return below + 1;
}

void draw(const FlameNode& node, double x, double y, double whole_ns, std::string& svg) {
  const double scale = (kFlameWidth - 2 * kMargin) / whole_ns;
  const double width = node.total_ns * scale;
  if (width < kNarrowest) return;
  const std::string name = printable(node.name);
  const std::string time = table::format_time(node.total_ns);
  svg += fmt::format(
      "<g><title>{}\n{} ({}), self {}</title><rect x='{:.2f}' y='{:.0f}' width='{:.2f}' height='{:.0f}' fill='{}' "
      "stroke='white' stroke-width='{:.2f}'/>",
      xml_text(name), time, table::format_share(node.total_ns / whole_ns), table::format_time(node.self_ns), x, y,
      width, kRowHeight - 1, colour_of(node.name), std::min(width / 4, 0.6));
  const auto room = static_cast<size_t>(std::max(width - 5, 0.0) / kCharacterWidth);
  const std::string with_time = name + " " + time;
  if (room >= 3) {
    svg += fmt::format("<text x='{:.1f}' y='{:.0f}'>{}</text>", x + 3, y + 14,
                       xml_text(width_of(with_time) <= room ? with_time : shorten(name, room)));
  }
  svg += "</g>\n";
  for (const FlameNode& child : node.children) {
    draw(child, x, y - kRowHeight, whole_ns, svg);
    x += child.total_ns * scale;
  }
}

}  // namespace

std::string to_flame_svg(const FlameNode& root, std::string_view title) {
  const size_t rows = levels_of(root, root.total_ns * kNarrowest / (kFlameWidth - 2 * kMargin));
  const double height = kFlameTop + static_cast<double>(rows) * kRowHeight + kMargin;
  std::string frames;
  if (root.total_ns > 0) draw(root, kMargin, height - kMargin - kRowHeight, root.total_ns, frames);
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' font-family='monospace' "
      "font-size='11'>\n<style>g:hover rect {{ stroke: black }}</style>\n<rect width='100%' height='100%' "
      "fill='white'/>\n<text x='{2}' y='22' font-family='sans-serif' font-size='15' "
      "font-weight='bold'>{3}</text>\n{4}</svg>\n",
      kFlameWidth, height, kMargin, xml_text(shorten(printable(frames.empty() ? "Nothing was timed" : title), 120)),
      frames);
}

std::string folded_line(std::string_view stack, double ns) {
  return fmt::format("{} {:.0f}\n", printable(stack), std::floor(ns / 1000));
}

}  // namespace opscope::write
