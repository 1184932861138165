// The Markdown tables of llama-batched-bench, of ik_llama.cpp's llama-sweep-bench, and of compare-llama-bench.py.
// Their rows become tests with llama-bench's names, so that gates and diffs treat them alike.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "read/input/limits.h"
#include "read/logs/log_reader.h"
#include "read/logs/stated_rates.h"

namespace opscope::read {
namespace {

using Cells = std::vector<std::string_view>;

struct TableRow {
  model::PhaseTotal total;
  size_t table;
};

class RateTablesReader : public LogReader {
 public:
  using LogReader::LogReader;

  void take(std::string_view line) override {
    if (!line.starts_with('|') || line.find_first_not_of("|-: ") == std::string_view::npos) return;
    Cells cells = split_trimmed(line.substr(1), "|");
    const bool is_closed = cells.back().empty();
    if (is_closed) cells.pop_back();
    if (take_header(cells) || columns_.empty()) return;
    // Another table has begun, or a progress bar is drawn.
    if (cells.size() != columns_.size() && !importer_.in_last_line) return;
    if (!is_closed || cells.size() != columns_.size() || !(is_comparison_ ? take_comparison(cells) : take_rates(cells)))
      importer_.reject(line);
  }

  void finish() override {
    for (TableRow& test : tests_) {
      if (tables_ > 1) test.total.settings = trim(fmt::format("table={} {}", test.table, test.total.settings));
      importer_.admit(test.total.total_ns);
      importer_.trace.phase_totals.push_back(std::move(test.total));
    }
  }

 private:
  bool take_header(const Cells& cells) {
    const auto has = [&](std::string_view name) { return std::ranges::count(cells, name) > 0; };
    const bool has_rates = has("S_PP t/s") && has("S_TG t/s");
    const size_t count = cells.size();
    const bool compares = count >= 4 && cells[count - 1] == "Speedup" && cells[count - 2].starts_with("t/s ") &&
                          cells[count - 3].starts_with("t/s ") && cells[count - 4] == "Test";
    const auto has_digit = [](std::string_view cell) { return std::ranges::any_of(cell, is_digit); };
    if (!has_rates && !compares) {
      // The header of some other table ends this one.
      if (count > 1 && !importer_.in_last_line && std::ranges::none_of(cells, has_digit)) columns_.clear();
      return false;
    }
    importer_.add_format(compares ? "compare-llama-bench" : has("B") ? "llama-batched-bench" : "llama-sweep-bench");
    columns_.assign(cells.begin(), cells.end());
    is_comparison_ = compares;
    ++tables_;
    return true;
  }

  bool take_rates(const Cells& cells) {
    const auto cell = [&](std::string_view name) {
      const auto place = static_cast<size_t>(std::ranges::find(columns_, name) - columns_.begin());
      return place < cells.size() ? cells[place] : "";
    };
    const bool is_batched = !cell("B").empty();
    const std::optional<int64_t> sequences = is_batched ? parse_integer(cell("B")) : 1;
    // In llama-batched-bench's table, N_KV is the room that a row needs, and no depth.
    const std::optional<int64_t> depth = is_batched ? 0 : parse_integer(cell("N_KV"));
    std::vector<TableRow> found;
    for (const std::string kind : {"PP", "TG"}) {
      const std::optional<int64_t> each = parse_integer(cell(kind));
      const std::optional<double> rate = parse_number(cell("S_" + kind + " t/s"));
      if (each == 0) continue;
      if (!each || !rate || !sequences || !depth || *each > limit::kCount / std::max<int64_t>(*sequences, 1))
        return false;
      // With -pps, the sequences share one prompt.
      const double timed = *rate * parse_number(cell("T_" + kind + " s")).value_or(0);
      const bool is_shared =
          kind == "PP" && timed > 0 && timed < static_cast<double>(*each) * std::sqrt(static_cast<double>(*sequences));
      auto test = at_rate(fmt::format("{}{}{}", lower_case(kind), *each, *depth ? fmt::format(" @ d{}", *depth) : ""),
                          is_shared ? *each : *each * *sequences, *rate);
      if (!test) return false;
      if (is_batched)
        test->settings = fmt::format("B={}", *sequences) + (kind == "TG" ? " PP=" + std::string(cell("PP")) : "");
      found.push_back({std::move(*test), tables_});
    }
    tests_.insert(tests_.end(), found.begin(), found.end());
    return true;
  }

  // The settings come first, and then the test, two builds' rates and their ratio.
  bool take_comparison(const Cells& cells) {
    const size_t name = cells.size() - 4;
    std::vector<TableRow> found;
    for (const size_t side : {name + 1, name + 2}) {
      std::optional<model::PhaseTotal> test = test_of_table_row(cells[name], cells[side]);
      if (!test) return false;
      for (size_t i = 0; i < name; ++i) test->settings += fmt::format("{}={} ", lower_case(columns_[i]), cells[i]);
      test->settings += "build=" + columns_[side].substr(std::string_view("t/s ").size());
      found.push_back({std::move(*test), tables_});
    }
    tests_.insert(tests_.end(), found.begin(), found.end());
    return true;
  }

  std::vector<std::string> columns_;  // empty outside such a table
  bool is_comparison_ = false;
  size_t tables_ = 0;
  std::vector<TableRow> tests_;
};

}  // namespace

std::unique_ptr<LogReader> rate_tables_reader(Importer& importer) {
  return std::make_unique<RateTablesReader>(importer);
}

}  // namespace opscope::read
