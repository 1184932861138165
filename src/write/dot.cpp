// The folded graph for Graphviz. A node's colour deepens with its share of the time, and a fused group shares a box.
#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "table/units.h"
#include "write/cells.h"
#include "write/writers.h"

namespace opscope::write {
namespace {

std::string escape_label(std::string_view raw) {
  std::string safe;
  for (const char c : printable(raw))
    safe += c == '"' || c == '\\' ? std::string{'\\', c} : c == '&' ? "&amp;" : std::string(1, c);
  return safe;
}

}  // namespace

std::string to_dot(const table::Report& report, const Style& /*style*/) {
  const table::Table* declared = report.find_table("nodes");
  const table::Table& table = declared && !declared->rows.empty() ? *declared : *report.find_table("graph");
  std::string dot = fmt::format(
      "digraph opscope {{\n  label=\"{}\"; labelloc=t; fontname=\"sans-serif\"; ranksep=0.25;\n"
      "  node [shape=box, style=\"rounded,filled\", fontname=\"sans-serif\", fontsize=11];\n",
      escape_label(table.title));
  std::map<std::string, std::string> fused;
  for (const auto& row : table.rows) {
    const auto text = [&](std::string_view key) { return table.get<std::string>(row, key).value_or(""); };
    const double share = table.get<double>(row, "share").value_or(0);
    const int64_t repeats = table.get<int64_t>(row, "repeats").value_or(1);
    std::string label = escape_label(text("op")) + (repeats > 1 ? fmt::format(" ×{}", repeats) : "");
    label += "\\n" + escape_label(text("weight").empty() ? text("name") : text("weight"));
    if (const auto ns = table.get<int64_t>(row, "total_ns"); ns > 0) {
      label += fmt::format("\\n{} · {}", table::format_time(static_cast<double>(*ns)), table::format_share(share));
    }
    dot += fmt::format("  {} [label=\"{}\", fillcolor=\"0.07 {:.2f} 1.0\"];\n", text("id"), label,
                       std::clamp(3 * share, 0.0, 0.8));
    // A declared fusion's members have its edges already.
    std::istringstream parents(text("id").starts_with('F') ? "" : text("parents"));
    for (std::string parent; parents >> parent;) {
      // An edge from a later node comes from the layer before.
      const bool loops_back =
          &table != declared && std::pair(parent.size(), parent) >= std::pair(text("id").size(), text("id"));
      dot += fmt::format("  {} -> {}{};\n", parent, text("id"), loops_back ? " [style=dashed, constraint=false]" : "");
    }
    if (!text("fused_into").empty()) fused[text("fused_into")] += " " + text("id") + ";";
  }
  for (const auto& [head, members] : fused) {
    dot += fmt::format("  subgraph cluster_{0} {{ label=fused; fontsize=9; labeljust=l; style=dotted; {0};{1} }}\n",
                       head, members);
  }
  return dot + "}\n";
}

}  // namespace opscope::write
