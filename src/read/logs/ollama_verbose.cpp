// What `ollama run --verbose` prints after each answer: `total duration: 1m5.5s`, `eval count: 600 token(s)` and so on.
#include <algorithm>
#include <utility>

#include "read/logs/log_reader.h"
#include "read/logs/stated_rates.h"

namespace opscope::read {
namespace {

// As Go writes them: `1h2m3.5s`, `12.3ms`, `950µs`.
std::optional<int64_t> parse_duration_ns(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, double>, 8> kUnits = {{{"ns", 1},
                                                                          {"us", kNsPerUs},
                                                                          {"µs", kNsPerUs},
                                                                          {"μs", kNsPerUs},
                                                                          {"ms", kNsPerMs},
                                                                          {"s", kNsPerSecond},
                                                                          {"m", 60 * kNsPerSecond},
                                                                          {"h", 3600 * kNsPerSecond}}};
  Cursor cursor(text);
  double total_ns = 0;
  do {
    const std::optional<double> amount = cursor.number();
    const auto* unit = std::ranges::find_if(kUnits, [&](const auto& it) { return cursor.skip_adjacent(it.first); });
    if (!amount || unit == kUnits.end()) return std::nullopt;
    total_ns += *amount * unit->second;
  } while (!cursor.at_end());
  return to_ns(total_ns, 1);
}

class OllamaVerboseReader : public LogReader {
 public:
  using LogReader::LogReader;

  void take(std::string_view line) override {
    if (!contains(line, " duration:") && !contains(line, "eval count:")) return;
    for (const std::string name : {"total", "load", "prompt eval", "eval"}) {
      if (Cursor cursor(line); cursor.seek(name + " duration:")) return take_duration(line, name, cursor.rest());
      if (Cursor cursor(line); cursor.seek(name + " count:")) return take_count(line, name, cursor);
    }
  }

  void finish() override {
    if (!log_.requests.empty()) importer_.trace.server_logs.push_back(std::move(log_));
  }

 private:
  void take_count(std::string_view line, const std::string& name, Cursor value) {
    importer_.add_format(kFormat);
    add_total();
    const std::optional<int64_t> tokens = value.integer();
    if (!tokens || !value.skip("token")) return importer_.reject(line);
    tokens_[name] = *tokens;
  }

  void take_duration(std::string_view line, const std::string& name, std::string_view value) {
    const std::optional<int64_t> total_ns = parse_duration_ns(value);
    // Many programs print a total or a load duration, so those count only once a line of Ollama's follows.
    if (name == "total" || name == "load") {
      if (name == "total") pending_ = {};
      (name == "total" ? pending_.total_ns : pending_.load_ns) = total_ns;
      return;
    }
    importer_.add_format(kFormat);
    add_total();
    const auto tokens = tokens_.extract(name);
    // `1m0s` may have been cut to `1m`.
    if (!total_ns || !value.ends_with('s')) return importer_.reject(line);
    model::PhaseTotal timed = tokens ? timed_tokens(name, tokens.mapped(), *total_ns) : timed_once(name, *total_ns);
    timed.parent = total_;
    timed.is_per_request = true;
    if (name == "eval") timed.first_tokens = std::min<int64_t>(timed.tokens.value_or(0), 1);
    take_part_of_request(timed, request_);
    importer_.add_phase_total(std::move(timed));
    if (name != "eval") return;
    total_ = model::kNone;
    request_.last_line = importer_.line_number;
    log_.requests.push_back(std::exchange(request_, {}));
  }

  void add_total() {
    const auto [total_ns, load_ns] = std::exchange(pending_, {});
    if (total_ns) {
      model::PhaseTotal whole = timed_once("total", *total_ns);
      whole.role = model::PhaseRole::kWhole;
      total_ = importer_.add_phase_total(whole);
      importer_.trace.run.wall_ns += request_.total_ns = *total_ns;
    }
    if (!load_ns) return;
    request_.load_ns = *load_ns;
    model::PhaseTotal load = timed_once("load", *load_ns);
    load.parent = total_;
    importer_.add_phase_total(load);
  }

  static constexpr std::string_view kFormat = "ollama";

  struct Pending {
    std::optional<int64_t> total_ns;
    std::optional<int64_t> load_ns;
  };
  Pending pending_;
  model::LoggedRequest request_;
  model::ServerLog log_;
  std::map<std::string, int64_t> tokens_;
  uint32_t total_ = model::kNone;
};

}  // namespace

std::unique_ptr<LogReader> ollama_verbose_reader(Importer& importer) {
  return std::make_unique<OllamaVerboseReader>(importer);
}

}  // namespace opscope::read
