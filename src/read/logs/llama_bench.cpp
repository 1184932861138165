// llama-bench's results as Markdown, CSV, JSON or JSON lines, which backends' messages may interrupt.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "read/input/json.h"
#include "read/logs/log_reader.h"
#include "read/logs/stated_rates.h"

namespace opscope::read {
namespace {

using Fields = std::vector<std::pair<std::string, std::string>>;

constexpr std::string_view kBenchFormat = "llama-bench";
constexpr size_t kMostFields = 128;

// Fields that are results, or say again what another does.
constexpr std::array<std::string_view, 18> kNotSettings = {
    "n_prompt",   "n_gen",          "n_depth",        "test_time",    "avg_ns", "stddev_ns",
    "avg_ts",     "stddev_ts",      "test",           "t/s",          "size",   "params",
    "model_size", "model_n_params", "model_filename", "build_commit", "build",  ""};

std::string_view field(const Fields& fields, std::string_view name) {
  const auto found = std::ranges::find(fields, name, &Fields::value_type::first);
  return found == fields.end() ? std::string_view() : found->second;
}

// A spreadsheet may have saved a count as 5.52E+09, 512.0 or 4,096.
std::optional<int64_t> count_in(const Fields& fields, std::string_view name) {
  std::string text(field(fields, name));
  const bool has_groups = text.size() > 4 && contains(",. ", text.substr(text.size() - 4, 1)) && !contains(text, "+");
  if (has_groups) std::erase_if(text, [](char c) { return c == ',' || c == '.' || c == ' '; });
  return to_ns(parse_number(text), 1);
}

std::optional<model::PhaseTotal> test_of_record(const Fields& fields) {
  const auto prompt = count_in(fields, "n_prompt");
  const auto generated = count_in(fields, "n_gen");
  const auto depth = field(fields, "n_depth").empty() ? 0 : count_in(fields, "n_depth");
  const auto mean_ns = count_in(fields, "avg_ns");
  model::PhaseTotal test;
  test.tokens_per_second = parse_number(field(fields, "avg_ts"));
  test.tokens_per_second_deviation = parse_number(field(fields, "stddev_ts"));
  const bool is_sum = !fields.empty() && lower_case(fields[0].second) == "total";
  if (!prompt || !generated || !depth || !mean_ns || !test.tokens_per_second || is_sum) return std::nullopt;
  test.name = *generated == 0 ? fmt::format("pp{}", *prompt)
              : *prompt == 0  ? fmt::format("tg{}", *generated)
                              : fmt::format("pp{}+tg{}", *prompt, *generated);
  if (*depth > 0) test.name += fmt::format(" @ d{}", *depth);
  test.tokens = *prompt + *generated;
  test.total_ns = *mean_ns;
  return test;
}

using Test = std::pair<model::PhaseTotal, Fields>;

bool is_setting(std::string_view name) { return std::ranges::count(kNotSettings, name) == 0; }

std::string describe(const Fields& fields, const std::set<std::string>& names) {
  std::vector<std::string> settings;
  for (const auto& [name, value] : fields) {
    if (names.contains(name)) settings.push_back(fmt::format("{}={}", name, value));
  }
  return fmt::format("{}", fmt::join(settings, " "));
}

// The settings that have several values, and whatever else it takes to tell tests apart: a column that only some
// tables have, the model's file, or the build.
std::set<std::string> telling_fields(const std::vector<Test>& tests) {
  std::map<std::string, std::set<std::string>> values;
  for (const auto& [test, fields] : tests) {
    for (const auto& [name, value] : fields) values[name].insert(value);
  }
  std::set<std::string> telling;
  std::vector<std::string> spare;
  for (const auto& [name, seen] : values) {
    if (is_setting(name) && seen.size() > 1) telling.insert(name);
    if (is_setting(name) && seen.size() == 1 && spare.size() < kMostFields) spare.push_back(name);
  }
  spare.insert(spare.end(), {"model_filename", "size", "build"});
  std::vector<std::string> labels;
  for (const auto& [test, fields] : tests) labels.push_back(test.name + describe(fields, telling));
  for (const std::string& name : spare) {
    std::map<std::string_view, std::string_view> first_value;
    bool differs = false;
    for (size_t i = 0; i < tests.size() && !differs; ++i) {
      const std::string_view value = field(tests[i].second, name);
      differs = first_value.try_emplace(labels[i], value).first->second != value;
    }
    if (!differs) continue;
    telling.insert(name);
    for (size_t i = 0; i < tests.size(); ++i) labels[i] += describe(tests[i].second, {name});
  }
  return telling;
}

class LlamaBenchReader : public LogReader {
 public:
  using LogReader::LogReader;

  void take(std::string_view line) override {
    if (line.starts_with('|')) return take_table_row(line);
    if (Cursor footer(line); in_table_ && footer.skip("build:") && footer.seek("(")) end_table(footer.integer());
    if (in_table_ && line.ends_with('|')) return take_interrupted_row(line);
    take_json(line);
    if (auto header = CsvHeader::with(line, {"avg_ts", "avg_ns", "n_prompt", "n_gen"})) {
      importer_.add_format(kBenchFormat);
      csv_ = std::move(header);
    } else if (csv_) {
      take_csv_row(*csv_, line);
    }
  }

  void finish() override {
    if (in_table_) miss_rows();
    if (csv_ && tests_.empty()) importer_.mark_unfinished("llama-bench printed its header and no test");
    if (contains(json_, "\"build_commit\"") || (!tests_.empty() && (!json_.empty() || in_array_))) {
      importer_.add_format(kBenchFormat);
      importer_.mark_unfinished("llama-bench's JSON breaks off");
    }
    const std::set<std::string> telling = telling_fields(tests_);
    model::Run& run = importer_.trace.run;
    for (auto& [test, fields] : tests_) {
      for (const auto& [name, value] : fields) {
        if (is_setting(name) && !telling.contains(name)) importer_.trace.run.description->settings[name] = value;
      }
      test.settings = describe(fields, telling);
      importer_.admit(test.total_ns);
      importer_.trace.phase_totals.push_back(std::move(test));
      if (!field(fields, "build_number").empty())
        run.versions["llama.cpp"] = fmt::format("b{}", field(fields, "build_number"));
      if (!field(fields, "cpu_info").empty()) run.cpu = field(fields, "cpu_info");
    }
  }

 private:
  bool add(std::optional<model::PhaseTotal> test, Fields fields, std::string_view line) {
    importer_.add_format(kBenchFormat);
    if (!test) importer_.reject(line);
    fields.resize(std::min(fields.size(), kMostFields));
    if (test) tests_.emplace_back(std::move(*test), std::move(fields));
    return test.has_value();
  }

  // People mostly paste a table without the `build:` line that follows it, so only one without rows tells of a failure.
  void miss_rows() {
    if (tests_.size() == first_of_table_) importer_.mark_unfinished("llama-bench printed its header and no test");
  }

  void end_table(std::optional<int64_t> build) {
    in_table_ = false;
    if (!build) return;
    const std::string& version = importer_.trace.run.versions["llama.cpp"] = fmt::format("b{}", *build);
    for (size_t i = first_of_table_; i < tests_.size(); ++i) tests_[i].second.emplace_back("build", version);
  }

  // Behind a message that did not end its line.
  void take_interrupted_row(std::string_view line) {
    const std::vector<std::string_view> cells = split_trimmed(line, "|");
    if (cells.size() < 3 || !test_of_table_row(cells[cells.size() - 3], cells[cells.size() - 2])) return;
    if (cells.size() != columns_.size() + 2) return importer_.reject(line);
    take_table_row(line.substr(line.find('|')));
  }

  void take_table_row(std::string_view line) {
    std::vector<std::string_view> cells = split_trimmed(line.substr(1), "|");
    const bool closed = cells.back().empty();
    if (closed) cells.pop_back();
    if (cells.size() >= 2 && cells.back() == "t/s" && cells[cells.size() - 2] == "test") {
      importer_.add_format(kBenchFormat);
      if (in_table_) miss_rows();
      first_of_table_ = tests_.size();
      columns_.assign(cells.begin(), cells.end());
      in_table_ = true;
      return;
    }
    if (std::ranges::count(cells, "S_PP t/s") > 0 || std::ranges::count(cells, "Speedup") > 0) columns_.clear();
    if (cells.size() < 2 || line.find_first_not_of("|-: ") == std::string_view::npos) return;
    const auto test = closed ? test_of_table_row(cells[cells.size() - 2], cells.back()) : std::nullopt;
    const bool fits = in_table_ && (cells.size() == columns_.size() || importer_.in_last_line);
    // Rows are often pasted without their header.
    if (!fits && !(test && test->tokens_per_second_deviation)) return;
    Fields fields;
    for (size_t i = 0; i < cells.size(); ++i) {
      const bool is_result = i + 2 >= cells.size();
      if (!is_result)
        fields.emplace_back(cells.size() == columns_.size() ? columns_[i] : fmt::format("column{}", i + 1), cells[i]);
    }
    add(test, std::move(fields), line);
  }

  void take_csv_row(const CsvHeader& header, std::string_view line) {
    const std::vector<std::string> values = split_fields(line, header.separator);
    const bool is_empty = std::ranges::all_of(values, &std::string::empty);
    const bool is_cut = importer_.in_last_line && line.starts_with('"');
    if (!is_cut && (is_empty || values.size() < header.names.size() / 2)) return;
    Fields fields;
    for (size_t i = 0; i < std::min(values.size(), header.names.size()); ++i)
      fields.emplace_back(header.names[i], values[i]);
    const bool fits =
        values.size() >= header.names.size() &&
        std::all_of(values.begin() + std::ssize(header.names), values.end(), [](auto& v) { return v.empty(); });
    add(fits ? test_of_record(fields) : std::nullopt, fields, line);
  }

  void take_json(std::string_view line) {
    constexpr size_t kLongestRecord = size_t{16} << 10;
    if (line == "[" || Cursor(line).skip("[ {")) {
      in_array_ = true;
      line = trim(line.substr(1));
    }
    if (line.starts_with('{') || json_.size() > kLongestRecord) {
      if (contains(json_, "\"build_commit\"")) importer_.reject(json_);
      json_.clear();
    }
    if (json_.empty() ? line.starts_with('{') : line.find_first_of("\"]}0123456789") == 0) json_ += line;
    if (json_.empty() && line.starts_with(']')) in_array_ = false;
    if (!contains(line, "}")) return;
    if (!contains(json_, "\"avg_ts\"")) return json_.clear();
    std::string_view rest = json_;
    for (std::optional<size_t> length; rest.starts_with('{') && (length = json_value_length(rest));) {
      take_record(rest.substr(0, *length));
      rest.remove_prefix(std::min(rest.find_first_not_of(", ", *length), rest.size()));
    }
    if (rest.starts_with(']')) in_array_ = false;
    json_ = rest.starts_with('{') ? std::string(rest) : "";
  }

  void take_record(std::string_view text) {
    const Json& record = parser_.parse(text);
    Fields fields;
    for (const Json& item : record.items) {
      if (item.kind != Json::Kind::kArray)
        fields.emplace_back(item.key, item.text == "true" ? "1" : item.text == "false" ? "0" : item.text);
    }
    if (!add(test_of_record(fields), fields, text)) return;
    for (const Json& sample : record["samples_ns"].items) {
      if (const auto ns = to_ns(parse_number(sample.text), 1)) tests_.back().first.samples_ns.push_back(*ns);
    }
  }

  std::vector<Test> tests_;
  size_t first_of_table_ = 0;
  std::vector<std::string> columns_;
  bool in_table_ = false;
  std::optional<CsvHeader> csv_;
  JsonParser parser_;
  std::string json_;  // of a record that has not ended
  bool in_array_ = false;
};

}  // namespace

std::unique_ptr<LogReader> llama_bench_reader(Importer& importer) {
  return std::make_unique<LlamaBenchReader>(importer);
}

}  // namespace opscope::read
