// The lines that GGML_HEXAGON_PROFILE prints, one for each run of an op.
#include <algorithm>

#include "read/logs/log_reader.h"
#include "read/op_names.h"

namespace opscope::read {
namespace {

// `<source> x <source> -> <result>`, with the result last.
std::vector<std::string_view> split_list(std::string_view list) {
  const size_t arrow = list.rfind("->");
  if (arrow == std::string_view::npos) return {trim(list)};
  std::vector<std::string_view> items = split_trimmed(list.substr(0, arrow), " x ");
  items.push_back(trim(list.substr(arrow + 2)));
  return items;
}

void set_tensors(std::vector<std::optional<TensorFacts>> tensors, OpFacts& facts) {
  facts.result = tensors.back().value_or(TensorFacts());
  tensors.pop_back();
  facts.sources = std::move(tensors);
}

// `MUL_MAT|names|dims|types|strides|kernel|`, or the same with colons and without the kernel.
std::optional<OpFacts> parse_lists(std::string_view text) {
  const bool has_bars = contains(text, "|");
  const size_t op_end = text.find(has_bars ? '|' : ':');
  if (op_end == std::string_view::npos) return std::nullopt;
  const std::vector<std::string_view> fields = split_trimmed(text.substr(op_end + 1), has_bars ? "|" : " : ");
  if (fields.size() < 4) return std::nullopt;
  OpFacts facts;
  for (const std::string_view op : split_trimmed(text.substr(0, op_end), "+")) facts.ops.emplace_back(op);
  if (facts.ops.size() > kMostFused) return std::nullopt;

  const auto names = split_list(fields[0]);
  const auto shapes = split_list(fields[1]);
  const auto types = split_list(fields[2]);
  const auto strides = split_list(fields[3]);
  std::vector<std::optional<TensorFacts>> tensors(shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (shapes[i] == "NONE") continue;
    const auto of = [&](const auto& list) { return list.size() == shapes.size() ? list[i] : std::string_view(); };
    TensorFacts& tensor =
        tensors[i].emplace(TensorFacts{parse_shape(shapes[i], ":"), std::string(of(types)), std::string(of(names))});
    if (!tensor.shape) return std::nullopt;
    const std::string_view steps = of(strides).substr(0, of(strides).find('!'));
    tensor.strides = parse_shape(steps, ":").value_or(Shape{});
    // The two strides that are left out span no data.
    if (std::ranges::count(steps, ':') == 1) tensor.strides[2] = tensor.strides[3] = 0;
  }
  set_tensors(std::move(tensors), facts);
  // Names are printed into a buffer that may cut them off.
  if (facts.result.name.empty() && contains(fields[0], "->")) facts.result.name = names.back();
  return facts;
}

// The first layout: `MUL_MAT name a:b:c:d x name a:b:c:d -> name a:b:c:d`.
std::optional<OpFacts> parse_pairs(std::string_view text) {
  Cursor cursor(text);
  const std::string_view op = cursor.word();
  std::string list(cursor.rest().substr(0, cursor.rest().rfind(" :")));
  if (const size_t close = list.rfind(") ->"); op == "matmul-id" && close != std::string::npos) {
    // The ids' own name may have brackets; the one that opens them follows a shape.
    size_t open = 0;
    while ((open = list.find(" (", open + 1)) < close &&
           !Cursor(list.substr(list.rfind(' ', open - 1) + 1, 64)).skip("#:#:#:# (")) {
    }
    if (open < close) list.erase(close, 1).replace(open, 2, " x ");
  }
  std::vector<std::optional<TensorFacts>> tensors;
  for (const std::string_view item : split_list(list)) {
    const size_t start = item.rfind(' ') + 1;
    const std::optional<Shape> shape = parse_shape(item.substr(start), ":");
    if (!shape) return std::nullopt;
    tensors.emplace_back(TensorFacts{shape, "", std::string(trim(item.substr(0, start)))});
  }
  OpFacts facts{{op == "matmul-id" ? "MUL_MAT_ID" : std::string(op)}};
  set_tensors(std::move(tensors), facts);
  return facts;
}

class HexagonReader : public LogReader {
 public:
  using LogReader::LogReader;

  void take(std::string_view line) override {
    constexpr size_t kLongestLine = 8192;
    Cursor cursor(line);
    if (!cursor.seek("ggml-hex:")) return;
    const std::string_view device = cursor.word();
    const bool has_lists = cursor.skip("profile-op ");
    // Batches cover their ops' time again.
    if (cursor.skip("OPBATCH") || cursor.skip("profile-batch") || (!has_lists && !contains(line, "op-usec"))) return;
    importer_.add_format("hexagon");

    const std::string_view text = trim(cursor.rest());
    const size_t at = std::min(text.rfind("op-usec "), text.rfind("usec "));
    if (at == std::string_view::npos || text.size() > kLongestLine) return importer_.reject(line);
    Cursor counters(text.substr(at));
    counters.word();
    const std::optional<int64_t> duration_ns = counters.time_ns(kNsPerUs);
    if (!duration_ns || !counters.seek("cycles")) return importer_.reject(line);

    const std::string_view description = text.substr(0, at);
    const auto [entry, is_new] = groups_.try_emplace(std::string(device).append(description), model::kNone);
    if (std::optional<OpFacts> facts = !is_new     ? std::nullopt
                                       : has_lists ? parse_lists(description)
                                                   : parse_pairs(description)) {
      facts->backend = device;
      const std::vector<std::string_view> fields = split_trimmed(description, "|");
      const std::string_view path = fields.size() > 6 ? Cursor(fields[5]).word() : "";
      if (!path.empty() && path != "----" && path != "vtcm")
        facts->kernels = {importer_.kernel_named(facts->ops[0] + " " + std::string(path))};
      entry->second = importer_.group_of(*facts);
    }
    if (entry->second == model::kNone) return importer_.reject(line);
    importer_.add_single_run(entry->second, *duration_ns);
  }

 private:
  std::unordered_map<std::string, uint32_t> groups_;
};

}  // namespace

std::unique_ptr<LogReader> hexagon_reader(Importer& importer) { return std::make_unique<HexagonReader>(importer); }

}  // namespace opscope::read
