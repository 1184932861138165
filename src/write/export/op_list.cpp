// Op lists for `test-backend-ops --test-file`, whose reader checks nothing: a line must be whole, or left out.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "analyze/naming/names.h"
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

// A file may give only an op's first sources.
size_t least_sources_of(std::string_view op) {
  const auto is_among = [&](std::initializer_list<std::string_view> ops) { return std::ranges::count(ops, op) > 0; };
  if (is_among({"MUL_MAT_ID", "ADD_ID", "FLASH_ATTN_EXT"})) return 3;
  return is_among({"MUL_MAT", "ADD", "SUB", "MUL", "DIV", "GET_ROWS", "SET_ROWS", "CPY", "ROPE", "CONCAT"}) ? 2 : 0;
}

// The profiler's second version was current from March to April 2026.
ggml::Version version_of(const model::Catalog& catalog) {
  const auto recorded = catalog.run.versions.find("ggml");
  const auto parsed = recorded == catalog.run.versions.end() ? std::nullopt : ggml::parse_version(recorded->second);
  const auto layout = catalog.run.versions.find("profiler");
  return parsed.value_or(layout != catalog.run.versions.end() && layout->second == "2" ? ggml::Version{0, 9, 11}
                                                                                       : ggml::kNewestKnown);
}

// A second word would be taken for a backend.
std::string one_word(const std::string& name) {
  std::string word = printable(analyze::plain_name(name));
  std::ranges::replace(word, ' ', '_');
  return word.empty() ? "-" : word;
}

const ggml::Type* type_of(const model::Catalog& catalog, const model::Tensor& tensor) {
  return tensor.shape_unknown ? nullptr : ggml::type_named(catalog.strings[tensor.type]);
}

class OpLister {
 public:
  OpLister(const model::Catalog& catalog, std::optional<ggml::Version> chosen)
      : version_(chosen.value_or(version_of(catalog))), uses_recorded_ids_(!chosen) {}

  // A long run's profile no longer tells all shapes apart, so the ops are taken from each piece.
  void add(const analyze::WeighedPiece& piece) {
    const model::Trace& trace = piece.selection.trace;
    std::vector<std::optional<double>> ns_of_group(trace.groups.size());
    std::vector<model::GroupId> in_order;
    piece.selection.for_each_op([&](const model::Span& op, const model::Split& split) {
      std::optional<double>& ns = ns_of_group[op.group()];
      if (!ns) in_order.push_back(op.group());
      ns = ns.value_or(0) + piece.weight_of(op, split).time * static_cast<double>(op.duration_ns);
    });
    for (const model::GroupId group : in_order) add(trace, trace.groups[group], ns_of_group[group].value_or(0));
  }

  void add(const model::Catalog& catalog, const model::OpGroup& group, double total_ns) {
    const model::Graph& graph = catalog.graphs[group.graph];
    for (const uint32_t index : group.nodes) {
      const model::Tensor& node = graph.tensors[index];
      const std::optional<std::string> line =
          group.stated_work || node.sources_unknown ? std::nullopt : line_of(catalog, graph, node);
      if (!line && node.does_work()) left_out.insert(printable(catalog.strings[node.op]));
      if (!line || !node.does_work()) continue;
      auto& [ns, name] = lines[*line];
      if (name.empty()) name = one_word(catalog.strings[node.name]);
      if (&node == &analyze::main_node(catalog, group)) ns += total_ns;
    }
  }

  std::optional<ggml::Version> assumed_version() const {
    return assumed_version_ ? std::optional(version_) : std::nullopt;
  }

  std::map<std::string, std::pair<double, std::string>> lines;  // with their time and name
  std::set<std::string> left_out;

 private:
  // Without its name.
  std::optional<std::string> line_of(const model::Catalog& catalog, const model::Graph& graph,
                                     const model::Tensor& node) {
    const std::string& op = catalog.strings[node.op_class];
    const bool has_own_id = uses_recorded_ids_ && node.op_id > 0;
    const std::optional<int32_t> id = has_own_id ? node.op_id : ggml::op_id(op, version_);
    const ggml::Type* type = type_of(catalog, node);
    std::array<int32_t, 16> parameters = node.parameters;
    if (const auto sub_op = ggml::sub_op_named(catalog.strings[node.op]); sub_op && node.parameters_unknown)
      parameters[0] = sub_op->id;
    // A custom op's parameters are pointers into the recorded program.
    if (!id || !type || op.find("CUSTOM") != std::string::npos ||
        (node.parameters_unknown && std::ranges::count(kWithoutParameters, op) == 0))
      return std::nullopt;

    std::string sources;
    size_t count = 0;
    for (const model::Tensor* source = nullptr; count < node.sources.size() && (source = graph.source(node, count));
         ++count) {
      if (!type_of(catalog, *source)) return std::nullopt;
      // test-backend-ops fills row numbers as if they had no gaps, and would then read the rest uninitialised.
      model::Tensor laid_out = *source;
      if (op == "GET_ROWS" && count == 1) laid_out.strides = {};
      sources += fmt::format(" {} {} {}", type_of(catalog, *source)->id, fmt::join(source->shape, " "),
                             fmt::join(strides_of(laid_out), " "));
    }
    // A cast is a copy whose second source is its own result, which a capture does not list.
    if (op == "CPY" && count == 1 && !node.parameters_unknown) {
      sources += fmt::format(" {} {} {}", type->id, fmt::join(node.shape, " "), fmt::join(strides_of(node), " "));
      ++count;
    }
    // A line lists its sources without gaps, so the one after a gap would be taken for another.
    const auto is_given = [](uint32_t source) { return source != model::kNone; };
    if (count < least_sources_of(op) || std::ranges::any_of(std::span(node.sources).subspan(count), is_given))
      return std::nullopt;
    assumed_version_ = assumed_version_ || (uses_recorded_ids_ && !has_own_id);
    return fmt::format("{} {} {} {} {} {}{}", *id, type->id, fmt::join(node.shape, " "), parameters.size(),
                       fmt::join(parameters, " "), count, sources);
  }

  ggml::Version version_;
  bool uses_recorded_ids_;
  bool assumed_version_ = false;
};

}  // namespace

void to_op_list(const Exported& exported, Output& output) {
  const analyze::Profile& profile = exported.profile;
  OpLister lister(profile.catalog, output.ggml_version);
  exported.run.revisit(profile, [&](const analyze::WeighedPiece& piece) { lister.add(piece); });
  for (const analyze::OpTotal& total : profile.totals) {
    if (total.tally) lister.add(profile.catalog, profile.group_of(total), total.total_ns);
  }
  if (lister.lines.empty())
    throw base::usage_error("no ggml op in the file has all the shapes and types that an op list needs");
  for (const auto* entry : analyze::largest_first(lister.lines, [](const auto& line) { return line.first; })) {
    output.text += entry->first + " " + entry->second.second + "\n";
    output.flush_if_large();
  }

  if (!lister.left_out.empty())
    output.remarks.push_back(
        fmt::format("Left out where a line cannot describe them fully: {}.", fmt::join(lister.left_out, ", ")));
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
