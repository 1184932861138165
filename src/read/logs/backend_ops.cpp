// The output of `test-backend-ops perf`: `MUL_MAT(type_a=q4_0,…):  20000 runs -  50.00 us/run -  33.55 MFLOP/run - …`.
#include <algorithm>
#include <cmath>
#include <utility>

#include "read/input/limits.h"
#include "read/logs/log_reader.h"

namespace opscope::read {
namespace {

// Of one run. It is given either in FLOPs or in KiB.
std::optional<model::StatedWork> work_in(Cursor cursor) {
  constexpr std::array<std::pair<std::string_view, double>, 5> kUnits = {
      {{"kFLOP/run", 1e3}, {"MFLOP/run", 1e6}, {"GFLOP/run", 1e9}, {"TFLOP/run", 1e12}, {"kB/run", 1024}}};
  const std::optional<double> amount = cursor.skip("-") ? cursor.number() : std::nullopt;
  const auto* unit = std::ranges::find_if(kUnits, [&](const auto& it) { return cursor.skip(it.first); });
  constexpr double kMostWork = 1e17;
  if (!amount || unit == kUnits.end() || *amount * unit->second > kMostWork) return std::nullopt;
  model::StatedWork work;
  if (unit->first == "kB/run") {
    work.bytes = std::llround(*amount * unit->second);
  } else {
    work.ops = std::llround(*amount * unit->second);
  }
  return work;
}

class BackendOpsReader : public LogReader {
 public:
  using LogReader::LogReader;

  void take(std::string_view line) override {
    if (Cursor cursor(line); cursor.skip("Backend #/#:")) backend_ = cursor.word();
    // A backend's message may come between a test's name and its figures.
    const size_t open = line.find('(');
    const size_t close = line.find("):");
    const auto is_of_op = [](char c) { return base::is_upper(c) || is_digit(c) || c == '_'; };
    if (open > 0 && open < close && close != std::string_view::npos &&
        std::ranges::all_of(line.substr(0, open), is_of_op)) {
      op_ = line.substr(0, open);
      parameters_ = line.substr(open + 1, close - open - 1);
    }
    const size_t runs_end = line.find(" runs -");
    if (runs_end == std::string_view::npos || !contains(line, "us/run")) return;
    importer_.add_format("test-backend-ops");
    const std::string_view head = line.substr(0, runs_end);
    const std::optional<int64_t> runs = parse_integer(head.substr(head.find_last_not_of("0123456789") + 1));
    Cursor figures(line.substr(runs_end + std::string_view(" runs -").size()));
    const std::optional<double> run_us = figures.number();
    const auto total_ns = runs && run_us ? to_ns(static_cast<double>(*runs) * *run_us, kNsPerUs) : std::nullopt;
    OpFacts facts{{std::exchange(op_, "")}, backend_};
    facts.shape_label = parameters_;
    facts.stated_work = figures.skip("us/run") ? work_in(figures) : std::nullopt;
    if (!runs || !total_ns || *runs == 0 || facts.ops[0].empty() || !facts.stated_work) return importer_.reject(line);
    importer_.add_tally(importer_.group_of(facts), !backend_.empty() && !base::is_among(backend_, {"CPU", "BLAS"}),
                        *runs, *total_ns);
    importer_.trace.run.add_note("repeated-tests",
                                 "test-backend-ops repeats each test for about a second, so shares say nothing. "
                                 "Compare the mean times, with --by shape.");
  }

 private:
  std::string backend_;
  std::string op_;  // of the test whose figures are to come
  std::string parameters_;
};

}  // namespace

std::unique_ptr<LogReader> backend_ops_reader(Importer& importer) {
  return std::make_unique<BackendOpsReader>(importer);
}

}  // namespace opscope::read
