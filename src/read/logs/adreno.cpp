// The op timings of the Adreno fork of ggml, and the results of its author's benchmarks.
#include <fmt/format.h>

#include "read/logs/log_reader.h"

namespace opscope::read {
namespace {

constexpr std::string_view kAdrenoFormat = "adreno";

// What follows ` name=`, up to a space or within quotes or brackets.
std::string_view field_value(std::string_view line, const std::string& name) {
  Cursor cursor(line);
  if (!cursor.seek(" " + name + "=")) return {};
  const char end = cursor.skip_adjacent("'") ? '\'' : cursor.skip_adjacent("[") ? ']' : ' ';
  return cursor.rest().substr(0, cursor.rest().find(end));
}

TensorFacts tensor_in(std::string_view line, const std::string& type_key, const std::string& shape_key) {
  const std::string_view shape = field_value(line, shape_key);
  return {parse_shape(shape, contains(shape, ",")   ? ","
                             : contains(shape, "x") ? "x"
                                                    : ""),
          std::string(field_value(line, type_key))};
}

class AdrenoReader : public LogReader {
 public:
  using LogReader::LogReader;

  void take(std::string_view line) override {
    if (contains(line, "op timing detail")) return take_detail(line);
    if (contains(line, "op timing summary")) {
      importer_.add_format(kAdrenoFormat);
      in_summary_ = true;
      return;
    }
    Cursor row(line);
    row.seek("ggml_opencl:");
    if (in_summary_ && row.skip("#.")) return take_summary_row(line, row);
    in_summary_ = in_summary_ && line.empty();
    if (line.starts_with("[Perf]") || line.starts_with("[Out]") || line.starts_with("[UNet]")) take_benchmark(line);
    if (auto header = CsvHeader::with(line, {"median_ms", "model", "sampler", "samples"})) {
      results_ = std::move(header);
    } else if (results_ && line.find_first_not_of(",;\t") != std::string_view::npos) {
      take_result(*results_, line);
    }
  }

  // A summary covers the calls that have lines of their own again, and perhaps others.
  void finish() override {
    for (const auto& [op, total_ns] : summary_ns_) {
      constexpr int64_t kRoundingNs = 1000;
      const Detailed& detailed = details_[op];
      if (detailed.calls > 0 && total_ns - detailed.total_ns <= kRoundingNs * (detailed.calls + 1)) continue;
      importer_.add_tally(importer_.group_of({{op}, "OpenCL"}), true, 0, total_ns - detailed.total_ns);
      importer_.trace.run.add_note("adreno-summary", "The summary lists only the largest ops, and not their calls.");
    }
    if (in_loop_) importer_.mark_unfinished("its steps begin, and no `[Perf]` line gives the loop's time");
  }

 private:
  struct Detailed {
    int64_t calls = 0;
    int64_t total_ns = 0;
  };

  void take_detail(std::string_view line) {
    importer_.add_format(kAdrenoFormat);
    const std::optional<int64_t> duration_ns = to_ns(parse_number(field_value(line, "ms")), kNsPerMs);
    const std::string op(field_value(line, "op"));
    if (!duration_ns || op.empty() || (importer_.in_last_line && !line.ends_with(']'))) return importer_.reject(line);
    OpFacts facts{{op}, "OpenCL", tensor_in(line, "dst_type", "ne")};
    facts.result.name = field_value(line, "name");
    for (const std::string source : {"src0", "src1"}) {
      TensorFacts tensor = tensor_in(line, source + "_type", source + "_ne");
      if (tensor.shape.value_or(Shape{})[0] > 0) facts.sources.emplace_back(std::move(tensor));
    }
    importer_.add_single_run(importer_.group_of(facts), *duration_ns);
    details_[op].calls += 1;
    details_[op].total_ns += *duration_ns;
  }

  void take_summary_row(std::string_view line, Cursor row) {
    const std::string op(row.word());
    const std::optional<int64_t> total_ns = row.time_ns(kNsPerMs);
    if (!total_ns) return importer_.reject(line);
    summary_ns_[op] += importer_.admit(*total_ns);
  }

  void add_phase_total(std::string name, std::string settings, std::optional<int64_t> total_ns, int64_t runs,
                       std::string_view line) {
    importer_.add_format(kAdrenoFormat);
    if (!total_ns) return importer_.reject(line);
    model::PhaseTotal stage;
    stage.name = std::move(name);
    stage.settings = std::move(settings);
    stage.total_ns = *total_ns;
    stage.runs = runs;
    importer_.add_phase_total(std::move(stage));
  }

  // `[Perf] UNet loop_s=64.3368 s/step=3.21684`, `[Perf] iters=1 warmup=0 s/it=1.61393`, `[Out] … nan=0 inf=0`.
  void take_benchmark(std::string_view line) {
    const auto number = [&](const std::string& name) { return parse_number(field_value(line, name)); };
    if (Cursor step(line); step.skip("[UNet] step")) {
      importer_.add_format(kAdrenoFormat);
      steps_ = step.integer().value_or(1);
      in_loop_ = true;
    } else if (const size_t end = line.find("_s="); end != std::string_view::npos && line.starts_with("[Perf]")) {
      const std::string_view name = trim(line.substr(0, end).substr(6));
      const bool is_loop = name.ends_with("loop");
      add_phase_total(std::string(name), "", Cursor(line.substr(end + 3)).time_ns(kNsPerSecond), is_loop ? steps_ : 1,
                      line);
      in_loop_ = in_loop_ && !is_loop;
    } else if (const auto iterations = parse_integer(field_value(line, "iters"))) {
      const std::optional<double> each = number("s/it");
      add_phase_total("iteration", "", to_ns(each, kNsPerSecond * static_cast<double>(*iterations)), *iterations, line);
    } else if (number("nan").value_or(0) + number("inf").value_or(0) > 0) {
      importer_.warn(
          {std::string(model::warning::kNotFinite),
           fmt::format("The output is not finite: nan={} inf={}.", field_value(line, "nan"), field_value(line, "inf")),
           "A run that overflows may skip work, so do not trust its time."});
    }
  }

  void take_result(const CsvHeader& header, std::string_view line) {
    const std::vector<std::string> fields = split_fields(line, header.separator);
    if (fields.size() < header.names.size()) return importer_.reject(line);
    std::string settings;
    for (const char* name : {"resolution", "steps", "sampler"}) {
      if (const size_t index = header.index_of(name); index < header.names.size())
        settings += fmt::format("{}{}={}", settings.empty() ? "" : " ", name, fields[index]);
    }
    add_phase_total(fields[header.index_of("model")], settings,
                    to_ns(parse_number(fields[header.index_of("median_ms")]), kNsPerMs), 1, line);
  }

  std::map<std::string, Detailed> details_;
  std::map<std::string, int64_t> summary_ns_;
  bool in_summary_ = false;
  int64_t steps_ = 1;
  bool in_loop_ = false;
  std::optional<CsvHeader> results_;
};

}  // namespace

std::unique_ptr<LogReader> adreno_reader(Importer& importer) { return std::make_unique<AdrenoReader>(importer); }

}  // namespace opscope::read
