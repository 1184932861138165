// Op lists for `test-backend-ops --test-file`, whose reader checks nothing: a line must be whole, or left out.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analyze/names.h"
#include "analyze/tables/tables.h"
#include "base/error.h"
#include "write/cells.h"
#include "write/export/export.h"
#include "write/export/ggml_profile.h"

namespace opscope::write {
namespace {

namespace ggml = model::ggml;

// Of the ops in a file that gives no parameters, only these can be run.
constexpr std::array<std::string_view, 18> kWithoutParameters = {
    "MUL_MAT", "MUL_MAT_ID", "ADD", "ADD_ID", "SUB",   "MUL",      "DIV",  "GET_ROWS", "SET_ROWS",
    "CONT",    "CPY",        "DUP", "SQR",    "UNARY", "RMS_NORM", "NORM", "GLU",      "SUM_ROWS"};

// The profiler's second version was current from March to April 2026.
ggml::Version version_of(const model::Trace& trace) {
  const auto recorded = trace.run.versions.find("ggml");
  const auto parsed = recorded == trace.run.versions.end() ? std::nullopt : ggml::parse_version(recorded->second);
  const auto layout = trace.run.versions.find("profiler");
  return parsed.value_or(layout != trace.run.versions.end() && layout->second == "2" ? ggml::Version{0, 9, 11}
                                                                                     : ggml::kNewestKnown);
}

class OpLister {
 public:
  OpLister(const model::Trace& trace, std::optional<ggml::Version> chosen)
      : trace_(trace), version_(chosen.value_or(version_of(trace))), uses_recorded_ids_(!chosen) {}

  // Without its name.
  std::optional<std::string> line_of(const model::Graph& graph, const model::Tensor& node) {
    const std::string& op = trace_.strings[node.op_class];
    const bool has_own_id = uses_recorded_ids_ && node.op_id > 0;
    const std::optional<int32_t> id = has_own_id ? node.op_id : ggml::op_id(op, version_);
    const ggml::Type* type = type_of(node);
    std::array<int32_t, 16> parameters = node.parameters;
    const bool lacks_parameters = trace_.imported && parameters == std::array<int32_t, 16>{};
    if (const auto sub_op = ggml::sub_op_named(trace_.strings[node.op]); sub_op && lacks_parameters)
      parameters[0] = sub_op->id;
    // A custom op's parameters are pointers into the recorded program.
    if (!id || !type || op.find("CUSTOM") != std::string::npos ||
        (lacks_parameters && std::ranges::count(kWithoutParameters, op) == 0) ||
        (trace_.imported && !graph.source(node, 0)))
      return std::nullopt;

    std::string sources;
    size_t count = 0;
    for (const model::Tensor* source = nullptr; count < node.sources.size() && (source = graph.source(node, count));
         ++count) {
      if (!type_of(*source)) return std::nullopt;
      // test-backend-ops fills row numbers as if they had no gaps, and would then read the rest uninitialised.
      model::Tensor laid_out = *source;
      if (op == "GET_ROWS" && count == 1) laid_out.strides = {};
      sources += fmt::format(" {} {} {}", type_of(*source)->id, fmt::join(source->shape, " "),
                             fmt::join(strides_of(laid_out), " "));
    }
    assumed_version_ = assumed_version_ || (uses_recorded_ids_ && !has_own_id);
    return fmt::format("{} {} {} {} {} {}{}", *id, type->id, fmt::join(node.shape, " "), parameters.size(),
                       fmt::join(parameters, " "), count, sources);
  }

  std::optional<ggml::Version> assumed_version() const {
    return assumed_version_ ? std::optional(version_) : std::nullopt;
  }

 private:
  const ggml::Type* type_of(const model::Tensor& tensor) const {
    return tensor.shape_unknown ? nullptr : ggml::type_named(trace_.strings[tensor.type]);
  }

  const model::Trace& trace_;
  ggml::Version version_;
  bool uses_recorded_ids_;
  bool assumed_version_ = false;
};

// A second word would be taken for a backend.
std::string one_word(const std::string& name) {
  std::string word = printable(analyze::plain_name(name));
  std::ranges::replace(word, ' ', '_');
  return word.empty() ? "-" : word;
}

}  // namespace

void to_op_list(const analyze::Profile& profile, Output& output) {
  const model::Trace& trace = profile.trace;
  OpLister lister(trace, output.ggml_version);
  std::map<std::string, std::pair<double, std::string>> lines;  // with their time and name
  std::set<std::string> left_out;
  for (const analyze::OpTotal& total : profile.totals) {
    const model::OpGroup& group = profile.group_of(total);
    const model::Graph& graph = trace.graphs[group.graph];
    for (const uint32_t index : group.nodes) {
      const model::Tensor& node = graph.tensors[index];
      // Another tool's file describes only a fused group's first node, and another framework's shapes are only
      // stand-ins.
      const bool is_described =
          !group.declared && node.shape_label == model::StringId::kEmpty && (!trace.imported || index == 0);
      const std::optional<std::string> line = is_described ? lister.line_of(graph, node) : std::nullopt;
      if (!line && node.does_work()) left_out.insert(printable(trace.strings[node.op]));
      if (!line || !node.does_work()) continue;
      auto& [ns, name] = lines[*line];
      if (name.empty()) name = one_word(trace.strings[node.name]);
      if (&node == &analyze::main_node(trace, group)) ns += total.total_ns;
    }
  }
  if (lines.empty())
    throw base::usage_error("no ggml op in the file has all the shapes and types that an op list needs");
  for (const auto* entry : analyze::largest_first(lines, [](const auto& line) { return line.first; }))
    output.text += entry->first + " " + entry->second.second + "\n";

  if (!left_out.empty())
    output.remarks.push_back(
        fmt::format("Left out where the file does not describe them fully: {}.", fmt::join(left_out, ", ")));
  if (std::max(output.ggml_version, lister.assumed_version()) > ggml::kNewestKnown) {
    output.remarks.push_back(
        fmt::format("The op ids are those of ggml {}, the newest in opscope's table, and later ones differ. A capture "
                    "of the newer ggml has its own.",
                    fmt::join(ggml::kNewestKnown, ".")));
  } else if (const auto version = lister.assumed_version()) {
    output.remarks.push_back(
        fmt::format("The op ids are those of ggml {}; for another, give --ggml VERSION.", fmt::join(*version, ".")));
  }
}

}  // namespace opscope::write
