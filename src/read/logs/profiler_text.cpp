// The console summary and the .txt report of llama.cpp's cross-backend profiler: totals by op and backend.
#include <fmt/format.h>

#include "read/logs/log_reader.h"

namespace opscope::read {
namespace {

struct Row {
  bool is_copy = false;
  int64_t backend = 0;
  std::string name;
  int64_t calls = 0;
  int64_t total_ns = 0;
  std::optional<int64_t> least_ns;
  std::optional<int64_t> most_ns;
  std::optional<double> bytes_per_ns;
};

// Both forms have the same columns in the same order. The console's have labels and units.
std::optional<Row> parse_row(Cursor cursor, bool is_copy) {
  cursor.skip("backend");
  const std::optional<int64_t> backend = cursor.integer();
  const std::string name(cursor.word());
  if (!backend || !cursor.seek("%")) return std::nullopt;
  cursor.skip("count=");
  const std::optional<int64_t> calls = cursor.integer();
  const auto time_ns = [&](std::string_view label, std::string_view unit, double unit_ns) -> std::optional<int64_t> {
    const bool has_label = cursor.skip(label);
    const std::optional<int64_t> ns = cursor.time_ns(unit_ns);
    return !has_label || cursor.skip(unit) ? ns : std::nullopt;
  };
  const std::optional<int64_t> total_ns = time_ns("total=", "ms", kNsPerMs);
  const std::optional<int64_t> mean_ns = time_ns("avg=", "us", kNsPerUs);
  if (!calls || !total_ns || !mean_ns) return std::nullopt;
  Row row{is_copy, *backend, name, *calls, *total_ns, time_ns("min=", "us", kNsPerUs), time_ns("max=", "us", kNsPerUs),
          {}};
  // The total is rounded to 10 µs.
  if (row.total_ns == 0) row.total_ns = to_ns(static_cast<double>(*mean_ns), static_cast<double>(*calls)).value_or(0);
  if (const std::optional<double> rate = cursor.number()) row.bytes_per_ns = *rate * (cursor.skip("TB/s") ? 1000 : 1);
  return row;
}

class ProfilerTextReader : public LogReader {
 public:
  using LogReader::LogReader;

  void take(std::string_view line) override {
    Cursor cursor(line);
    if (contains(line, "=== Profiling Summary ===") || line.starts_with("=== Operations (sorted")) {
      importer_.add_format(kFormat);
      in_report_ = true;
    } else if (cursor.skip("Total:") && contains(line, " records,")) {
      in_report_ = false;
    } else if (in_report_ && cursor.skip("Backend")) {
      const std::optional<int64_t> id = cursor.integer();
      if (id && cursor.skip("(")) backends_[*id] = cursor.rest().substr(0, cursor.rest().rfind("):"));
    } else if (line.starts_with('[')
                   ? cursor.skip("[OP ] backend") || cursor.skip("[COPY] backend")
                   : in_report_ && (cursor.skip("OP") || cursor.skip("COPY")) && Cursor(cursor).integer()) {
      importer_.add_format(kFormat);
      const std::optional<Row> row = parse_row(cursor, line.substr(0, 5).find("COPY") != std::string_view::npos);
      if (!row || (importer_.in_last_line && !row->most_ns)) return importer_.reject(line);
      add(*row);
    }
  }

  void finish() override {
    if (in_report_) importer_.mark_incomplete("the profiler's report breaks off before its total");
  }

 private:
  static constexpr std::string_view kFormat = "ggml-profiler-text";

  // The shapes in a row are those of one call of many, and so are left out.
  void add(const Row& row) {
    const auto named = backends_.find(row.backend);
    const std::string backend = named == backends_.end() ? fmt::format("backend {}", row.backend) : named->second;
    const uint32_t group = importer_.group_of({{row.name}, backend});
    const bool on_device = named != backends_.end() && backend != "CPU" && backend != "BLAS";
    model::OpTally& tally = importer_.add_tally(group, on_device, row.calls, row.total_ns);
    tally.is_copy = row.is_copy;
    if (row.least_ns) tally.least_ns = std::min(tally.least_ns.value_or(INT64_MAX), *row.least_ns);
    tally.most_ns = std::max(tally.most_ns, row.most_ns);
    if (row.bytes_per_ns && row.calls > 0)
      importer_.trace.groups[group].stated_result_bytes =
          *row.bytes_per_ns * static_cast<double>(row.total_ns) / static_cast<double>(row.calls);
  }

  std::map<int64_t, std::string> backends_;
  bool in_report_ = false;
};

}  // namespace

std::unique_ptr<LogReader> profiler_text_reader(Importer& importer) {
  return std::make_unique<ProfilerTextReader>(importer);
}

}  // namespace opscope::read
