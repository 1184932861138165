// The console summary and the .txt report of llama.cpp's cross-backend profiler, column for column.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analyze/naming/names.h"
#include "base/error.h"
#include "write/cells.h"
#include "write/export/export.h"
#include "write/export/ggml_profile.h"

namespace opscope::write {
namespace {

struct Line {
  bool is_copy = false;
  size_t backend = 0;
  std::string name;
  double calls = 0;
  double total_ns = 0;
  double bytes = 0;
  double least_ns = INFINITY;
  double most_ns = 0;
  std::vector<std::vector<int64_t>> shapes = {};  // of its first call's sources

  void add(const Line& other) {
    calls += other.calls;
    total_ns += other.total_ns;
    bytes += other.bytes;
  }
  void add_run(double ns) {
    least_ns = std::min(least_ns, ns);
    most_ns = std::max(most_ns, ns);
  }
  void add_runs(const base::Distribution& durations_ns) {
    if (durations_ns.empty()) return;
    add_run(durations_ns.least());
    add_run(durations_ns.most());
  }
  // Mean, least and most. The form has no way to say that one is unknown.
  std::array<double, 3> spread_us() const {
    const double mean_ns = total_ns / std::max(calls, 1.0);
    return least_ns > most_ns ? std::array{mean_ns / 1e3, mean_ns / 1e3, mean_ns / 1e3}
                              : std::array{mean_ns / 1e3, least_ns / 1e3, most_ns / 1e3};
  }
  std::string bandwidth() const {
    const double rate = total_ns > 0 ? bytes / total_ns : 0;
    return rate == 0 ? "" : rate < 1000 ? fmt::format("{:.2f} GB/s", rate) : fmt::format("{:.2f} TB/s", rate / 1000);
  }
};

std::vector<std::vector<int64_t>> source_shapes(const model::Catalog& catalog, const model::OpGroup& group) {
  std::vector<std::vector<int64_t>> shapes;
  const model::Graph& graph = catalog.graphs[group.graph];
  for (size_t slot = 0; slot < 3 && !group.stated_work; ++slot) {
    const model::Tensor* source = graph.source(graph.tensors[group.nodes.front()], slot);
    if (!source || source->shape_unknown) break;
    std::vector<int64_t>& shape = shapes.emplace_back(source->shape.begin(), source->shape.end());
    while (shape.size() > 2 && shape.back() <= 1) shape.pop_back();
  }
  return shapes;
}

std::vector<Line> lines_of(const analyze::Profile& profile, const std::vector<ProfilerBackend>& backends) {
  const model::Catalog& catalog = profile.catalog;
  std::map<std::pair<std::string, size_t>, Line> lines;
  const auto line_for = [&](std::string name, model::StringId backend, bool is_copy) {
    std::ranges::replace(name = printable(name), ' ', '_');
    const size_t id = id_of(backends, catalog.strings[backend]);
    return &lines.try_emplace({name, id}, Line{is_copy, id, name}).first->second;
  };
  for (const analyze::OpTotal& total : profile.totals) {
    const model::OpGroup& group = profile.group_of(total);
    Line& line = *line_for(analyze::op_name(catalog, group), group.backend, total.tally && total.tally->is_copy);
    if (line.calls == 0) line.shapes = source_shapes(catalog, group);
    line.add({false, 0, "", total.calls, total.total_ns, total.result_bytes});
    line.add_runs(total.durations_ns);
    if (!total.tally) continue;
    for (const auto& ns : {total.tally->least_ns, total.tally->most_ns}) {
      if (ns) line.add_run(static_cast<double>(*ns));
    }
  }
  for (const analyze::CopyTotal& total : profile.copies) {
    Line& line = *line_for(analyze::copy_name(total.copy.direction), total.copy.backend, true);
    line.add({true, 0, "", total.calls, total.total_ns, total.bytes});
    line.add_runs(total.durations_ns);
  }
  if (lines.empty()) throw base::usage_error("there are no ops to write; `opscope report` shows what there is");
  std::vector<Line> sorted;
  for (auto& [key, line] : lines) sorted.push_back(std::move(line));
  std::ranges::stable_sort(sorted, std::greater(), &Line::total_ns);
  return sorted;
}

template <class Predicate>
Line sum_of(const std::vector<Line>& lines, Predicate wanted) {
  Line sum;
  for (const Line& line : lines) {
    if (wanted(line)) sum.add(line);
  }
  return sum;
}

Line sum_of(const std::vector<Line>& lines) {
  return sum_of(lines, [](const Line& /*line*/) { return true; });
}

double percent(const Line& part, const Line& all) { return 100 * part.total_ns / std::max(all.total_ns, 1.0); }

std::string last_line(const Line& all, size_t lines) {
  return fmt::format("Total: {:.2f} ms  ({:.0f} records, {} unique ops)\n", all.total_ns / 1e6, all.calls, lines);
}

}  // namespace

void to_ggml_summary(const Exported& exported, Output& output) {
  const analyze::Profile& profile = exported.profile;
  const std::vector<Line> lines = lines_of(profile, profiler_backends(profile));
  const Line all = sum_of(lines);
  output.text = "\n=== Profiling Summary ===\n";
  for (const Line& line : lines) {
    const auto [mean, least, most] = line.spread_us();
    output.text += fmt::format(
        "  [{:4}] backend {} {:28} {:7.1f}%  count={:<6.0f}  total={:8.2f} ms  avg={:8.2f} us  min={:8.2f} us  "
        "max={:8.2f} us",
        line.is_copy ? "COPY" : "OP", line.backend, line.name, percent(line, all), line.calls, line.total_ns / 1e6,
        mean, least, most);
    if (!line.bandwidth().empty()) output.text += fmt::format("  {:>11}", line.bandwidth());
    output.text += line.shapes.empty() ? "\n" : fmt::format("  [{}]\n", fmt::join(line.shapes[0], " x "));
  }
  output.text += "  ---\n  " + last_line(all, lines.size());
}

void to_ggml_text(const Exported& exported, Output& output) {
  const analyze::Profile& profile = exported.profile;
  const std::vector<ProfilerBackend> backends = profiler_backends(profile);
  const std::vector<Line> lines = lines_of(profile, backends);
  const Line all = sum_of(lines);
  std::string& text = output.text;
  text = fmt::format(
      "=== Profiling Summary ===\nTotal time:    {:.2f} ms\nTotal records: {:.0f}\nUnique ops:    {}\n\n=== "
      "Per-Backend Summary ===\n",
      all.total_ns / 1e6, all.calls, lines.size());
  for (size_t id = 0; id < backends.size(); ++id) {
    const Line its = sum_of(lines, [&](const Line& line) { return line.backend == id; });
    text += fmt::format("  Backend {} ({}): {:.2f} ms ({:.1f}%)\n", id, printable(backends[id].name),
                        its.total_ns / 1e6, percent(its, all));
    for (const bool copies : {false, true}) {
      const Line part = sum_of(lines, [&](const Line& line) { return line.backend == id && line.is_copy == copies; });
      if (part.calls > 0)
        text += fmt::format("    {:6} {:.0f} calls, {:.2f} ms{}{}\n", copies ? "COPYs:" : "OPs:", part.calls,
                            part.total_ns / 1e6, part.bandwidth().empty() ? "" : ", ", part.bandwidth());
    }
  }
  constexpr std::string_view kHeader = "{:5} {:>4}  {:28}  {:>7}  {:>6}  {:>10}  {:>10}  {:>10}  {:>10}  {:>12}  {}\n";
  text += "\n=== Operations (sorted by total time) ===\n";
  const size_t header_at = text.size();
  text += fmt::format(kHeader, "TYPE", "BKND", "Operation", "%Time", "Count", "Total(ms)", "Avg(us)", "Min(us)",
                      "Max(us)", "Bandwidth", "Tensors");
  text += std::string(text.size() - header_at - 1, '-') + "\n";
  for (const Line& line : lines) {
    const auto [mean, least, most] = line.spread_us();
    std::string shapes;
    for (const std::vector<int64_t>& shape : line.shapes)
      shapes += fmt::format("{}[{}]", shapes.empty() ? "" : " x ", fmt::join(shape, ", "));
    text += fmt::format("{:5} {:4}  {:28}  {:6.1f}%  {:6.0f}  {:10.2f}  {:10.2f}  {:10.2f}  {:10.2f}  {:>12}  {}\n",
                        line.is_copy ? "COPY" : "OP", line.backend, line.name, percent(line, all), line.calls,
                        line.total_ns / 1e6, mean, least, most, line.bandwidth(), shapes);
  }
  text += "\n" + last_line(all, lines.size());
}

}  // namespace opscope::write
