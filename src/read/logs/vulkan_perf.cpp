// The blocks that GGML_VK_PERF_LOGGER prints: a row of totals for each op and shape.
#include <algorithm>

#include "read/logs/log_reader.h"
#include "read/op_names.h"

namespace opscope::read {
namespace {

std::optional<int64_t> value_of(std::string_view key, std::string_view name) {
  Cursor cursor(key);
  return cursor.seek(name) ? cursor.integer() : std::nullopt;
}

std::optional<Shape> shape_after(std::string_view key, std::string_view opening) {
  Cursor cursor(key);
  return cursor.seek(opening) ? parse_shape(cursor.rest().substr(0, cursor.rest().find(')')), ",") : std::nullopt;
}

void describe_product(std::string_view key, std::string_view type, OpFacts& facts) {
  const auto m = value_of(key, " m=");
  const auto k = value_of(key, " k=");
  if (!m || !k) return;
  const int64_t n = value_of(key, " n=").value_or(1);
  const int64_t batch = value_of(key, " batch=").value_or(1);
  const bool has_experts = facts.ops[0] == "MUL_MAT_ID";
  const int64_t matrices = has_experts ? value_of(key, " n_expert=").value_or(n) : 1;
  facts.result = {Shape{*m, n, batch, 1}, "f32"};
  facts.sources = {TensorFacts{Shape{*k, *m, matrices, 1}, contains(type, "=") ? "" : std::string(type)},
                   TensorFacts{Shape{*k, n, batch, 1}, "f32"}};
  if (has_experts) facts.sources.emplace_back(TensorFacts{Shape{n, batch, 1, 1}, "i32"});
}

// The key of one node, such as `MUL_MAT_VEC q8_0 m=151936 n=1 k=2048`.
OpFacts describe_node(std::string_view key) {
  std::string op(key.substr(0, key.find_first_of(" (")));
  if (op.ends_with("_VEC")) op.resize(op.size() - 4);
  OpFacts facts{{op}, "Vulkan"};
  Cursor words(key);
  words.word();
  if (op.starts_with("MUL_MAT")) {
    describe_product(key, words.word(), facts);
  } else if (op == "FLASH_ATTN_EXT" && shape_after(key, "dst(")) {
    facts.result = {shape_after(key, "dst("), "f32"};
    facts.sources = {TensorFacts{shape_after(key, " q("), "f32"}, TensorFacts{shape_after(key, " k(")},
                     TensorFacts{shape_after(key, " v(")}};
  } else if (const auto m = value_of(key, "Cout="), k = value_of(key, "KH="), n = value_of(key, "OH="); m && k && n) {
    // The convolution as the product that it amounts to. The size of its input is not given.
    facts.result.shape = Shape{*n, *m, 1, 1};
    facts.sources = {TensorFacts{Shape{1, 1, *k, *m}}, TensorFacts{Shape{*n, *k, 1, 1}}};
    facts.shape_label = trim(words.rest());
    if (op != "CONV_2D") facts.sources.clear();
  } else if (const auto shape = shape_after(key, "(")) {
    facts.sources = {TensorFacts{shape, "f32"}};
    if (op == "RMS_NORM") facts.result = {shape, "f32"};
  }
  return facts;
}

// A fused dispatch has a label before its first node's key.
OpFacts describe_dispatch(std::string_view key) {
  Cursor words(key);
  const std::string_view label = words.word();
  const std::string_view node = trim(words.rest());
  const std::string_view second = node.substr(0, node.find_first_of(" ("));
  if (second.empty() || contains(second, "=") || !std::isupper(static_cast<unsigned char>(second[0])))
    return describe_node(key);
  OpFacts facts = describe_node(node);
  const std::vector<std::string> ops = ops_in_label(label);
  facts.ops = !ops.empty() && ops[0] == facts.ops[0] ? ops : std::vector{std::string(label)};
  return facts;
}

// Ops that ran together are joined by commas, which the keys of attention and convolutions have too.
std::vector<std::string_view> split_concurrent(std::string_view key) {
  std::vector<std::string_view> keys;
  for (size_t at = 0; (at = key.find(", ", at)) != std::string_view::npos;) {
    const std::string_view next = key.substr(at + 2);
    if (next.size() > 1 && std::isupper(static_cast<unsigned char>(next[0])) && next[1] != '=') {
      keys.push_back(key.substr(0, at));
      key = next;
      at = 0;
    } else {
      ++at;
    }
  }
  keys.push_back(key);
  return keys;
}

// The program's own text may share a row's line. An op's name has at least three characters.
std::string_view from_first_op(std::string_view line) {
  const auto is_upper = [](char c) { return c >= 'A' && c <= 'Z'; };
  const auto is_of_name = [&](char c) { return is_upper(c) || is_digit(c) || c == '_'; };
  for (; line.size() >= 3; line.remove_prefix(1)) {
    if (is_upper(line[0]) && is_of_name(line[1]) && is_of_name(line[2])) return line;
  }
  return {};
}

class VulkanPerfReader : public LogReader {
 public:
  using LogReader::LogReader;

  void take(std::string_view line) override {
    if (line.ends_with("Vulkan Timings:")) {
      end_block();
      importer_.add_format("vulkan-perf");
      ++importer_.trace.tallied_graphs;
      in_block_ = true;
      block_ns_ = 0;
      return;
    }
    if (Cursor footer(line); in_block_ && footer.skip("Total time:")) {
      if (const std::optional<int64_t> total_ns = footer.time_ns()) return take_footer(*total_ns);
    }
    if (in_block_) line = from_first_op(line);
    const size_t colon = line.rfind(": ");
    if (colon == std::string_view::npos || !std::isupper(static_cast<unsigned char>(line[0]))) return;
    Cursor values(line.substr(colon + 2));
    const std::optional<int64_t> calls = values.integer();
    if (!calls || !values.skip("x")) return;
    const std::optional<double> mean_us = values.number();
    // The first version printed microseconds and called them ms. Only a block's heading tells its rows from prose.
    const bool has_mean = mean_us && (values.skip("us") || (in_block_ && values.skip("ms")));
    std::optional<int64_t> total_ns = has_mean ? to_ns(*mean_us * static_cast<double>(*calls), kNsPerUs) : std::nullopt;
    const bool has_total = total_ns && values.skip("=");
    if (has_total) total_ns = values.time_ns();
    if (!in_block_ && !has_total) return;
    if (!total_ns) return importer_.reject(line);
    importer_.add_format("vulkan-perf");
    prints_footers_ = prints_footers_ || has_total || contains(line, "GFLOPS");
    block_ns_ += static_cast<double>(*total_ns);
    importer_.add_tally(group_of(line.substr(0, colon)), true, *calls, *total_ns);
  }

  void finish() override { end_block(); }

 private:
  // The footer is the sum of the rows, and each is rounded to six digits.
  void take_footer(int64_t total_ns) {
    constexpr double kLeastShare = 0.999;
    in_block_ = false;
    prints_footers_ = true;
    if (block_ns_ >= kLeastShare * static_cast<double>(total_ns)) return;
    importer_.trace.run.add_note("missing-rows",
                                 "The rows of a block of Vulkan timings add up to less than its total, so the log has "
                                 "lost some. Shares are of the rows that are left.");
  }

  void end_block() {
    if (in_block_ && (prints_footers_ || !importer_.has_data()))
      importer_.mark_incomplete("a block of Vulkan timings breaks off before its total");
  }

  uint32_t group_of(std::string_view key) {
    const auto [entry, is_new] = groups_.try_emplace(std::string(key));
    if (!is_new) return entry->second;
    const std::vector<std::string_view> keys = split_concurrent(key);
    OpFacts facts = describe_dispatch(keys[0]);
    if (keys.size() > 1) {
      facts = {facts.ops, facts.backend};
      for (size_t i = 1; i < std::min(keys.size(), kMostFused); ++i)
        std::ranges::move(describe_dispatch(keys[i]).ops, std::back_inserter(facts.ops));
      importer_.trace.run.add_note("concurrent", "Ops that ran at the same time share one row, as fused ones do.");
    }
    facts.kernels = {importer_.kernel_named(key)};
    return entry->second = importer_.group_of(facts);
  }

  std::unordered_map<std::string, uint32_t> groups_;
  double block_ns_ = 0;
  bool in_block_ = false;
  bool prints_footers_ = false;
};

}  // namespace

std::unique_ptr<LogReader> vulkan_perf_reader(Importer& importer) {
  return std::make_unique<VulkanPerfReader>(importer);
}

}  // namespace opscope::read
