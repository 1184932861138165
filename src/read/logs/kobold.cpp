// The line that KoboldCpp prints after each answer:
// `CtxLimit:4096/4096, Amt:96/96, Init:0.05s, Process:8.00s (2.0ms/T = 500.00T/s), Generate:12.00s (8.00T/s),
// Total:20.00s`.
#include <algorithm>
#include <cmath>
#include <utility>

#include "read/input/limits.h"
#include "read/logs/log_reader.h"
#include "read/logs/stated_rates.h"

namespace opscope::read {
namespace {

// A time has only hundredths of a second, so the rate is the more exact. `stated_tokens` count if they agree with both.
std::optional<model::PhaseTotal> phase_in(std::string_view line, std::initializer_list<std::string_view> keys,
                                          const char* name, std::optional<int64_t> stated_tokens) {
  Cursor cursor(line);
  if (std::ranges::none_of(keys, [&](std::string_view key) { return cursor.seek(key); })) return std::nullopt;
  // Newer versions have `Processed:598 in 0.30s` and `Generated:27/1000 in 0.54s`.
  if (Cursor count = cursor; cursor.skip("# in") || cursor.skip("#/# in")) stated_tokens = count.integer();
  const std::optional<double> seconds = cursor.number();
  std::optional<double> rate = cursor.skip("s (") ? cursor.number() : std::nullopt;
  if (cursor.skip("ms/T =")) rate = cursor.number();
  // The oldest have only `(5.5ms/T)`.
  const bool is_time_per_token = cursor.skip("ms/T)");
  if (is_time_per_token) rate = rate > 0 ? std::optional(1000 / rate.value_or(1)) : std::nullopt;
  if (!seconds || !rate || !(is_time_per_token || cursor.skip("T/s")) ||
      *seconds * *rate > static_cast<double>(limit::kCount))
    return std::nullopt;
  constexpr double kRounding = 0.005;
  const double error = kRounding * (*seconds + *rate) + 0.5;
  const bool agrees = stated_tokens && std::abs(static_cast<double>(*stated_tokens) - *seconds * *rate) <= error;
  const int64_t tokens = agrees ? *stated_tokens : std::llround(*seconds * *rate);
  const std::optional<int64_t> total_ns = to_ns(seconds, kNsPerSecond);
  return agrees && *rate > *seconds ? at_rate(name, tokens, *rate)
         : total_ns                 ? std::optional(timed_tokens(name, tokens, *total_ns))
                                    : std::nullopt;
}

class KoboldReader : public LogReader {
 public:
  using LogReader::LogReader;

  void take(std::string_view line) override {
    // `Processing Prompt [BLAS] (4000 / 4000 tokens)`.
    if (Cursor cursor(line); cursor.seek("Processing Prompt") && cursor.seek("(")) prompt_tokens_ = cursor.integer();
    if (!contains(line, "CtxLimit:") && !contains(line, "ContextLimit:")) return;
    importer_.add_format("koboldcpp");
    Cursor amount(line);
    auto prompt = phase_in(line, {"Process:", "Processed:", "Processing:"}, "prompt eval",
                           std::exchange(prompt_tokens_, std::nullopt));
    auto answer = phase_in(line, {"Generate:", "Generated:", "Generation:"}, "eval",
                           amount.seek("Amt:") ? amount.integer() : std::nullopt);
    if (!prompt || !answer) return importer_.reject(line);
    model::LoggedRequest& request = log_.requests.emplace_back();
    request.last_line = importer_.line_number;
    take_part_of_request(*prompt, request);
    take_part_of_request(*answer, request);
    importer_.add_phase_total(std::move(*prompt));
    importer_.add_phase_total(std::move(*answer));
  }

  void finish() override {
    if (!log_.requests.empty()) importer_.trace.server_logs.push_back(std::move(log_));
  }

 private:
  model::ServerLog log_;
  std::optional<int64_t> prompt_tokens_;
};

}  // namespace

std::unique_ptr<LogReader> kobold_reader(Importer& importer) { return std::make_unique<KoboldReader>(importer); }

}  // namespace opscope::read
