// What a run must meet.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "flags/words.h"

namespace opscope::flags {

enum class Quantity : uint8_t { kTime, kRate, kBytes, kError };

// The names of an output's errors against its reference.
bool is_error_metric(std::string_view name);

// A statistic over the requests of a load: `first_token` and `token` are 95th percentiles, and `token.p50`,
// `token.mean` and `token.max` are others.
struct Latency {
  bool is_first_token = false;
  std::optional<double> fraction;  // nothing for the mean

  // Nothing for another name. Throws if the statistic is not known.
  static std::optional<Latency> named(std::string_view name);
};
// Those, and `throughput`.
bool is_load_metric(std::string_view name);

// The requests that a server is driven with. Each is 0 or empty unless it was given.
struct Load {
  uint32_t clients = 0;  // each of which sends its next request when it has its answer
  double rate = 0;       // requests a second, whether or not earlier ones have been answered
  std::string requests_file;
  uint32_t prompt_tokens = 0;
  uint32_t output_tokens = 0;
  uint32_t request_count = 0;
  std::string served_model;

  bool operator==(const Load&) const = default;
  bool is_given() const { return *this != Load(); }
  // Takes the value of an option or of a preset's key, such as `prompt_tokens`. Throws if it is not valid.
  void set(std::string_view key, const std::string& value);
  // The keys that were given, with their values.
  std::vector<std::pair<std::string_view, std::string>> entries() const;
};
constexpr std::array<std::string_view, 7> kLoadKeys = {"clients",       "rate",          "requests",    "prompt_tokens",
                                                       "output_tokens", "request_count", "served_model"};

struct Limit {
  // `wall`, `peak_memory`, an error, or a phase, whose maximum is a time and whose minimum is in tokens a second.
  std::string metric;
  bool is_maximum = true;
  double value = 0;  // times in nanoseconds

  // From `40s`, `6GiB` or `35`. Throws an error that names the form that it wants.
  static Limit parse(const std::string& metric, const std::string& amount, bool is_maximum);
  Quantity quantity() const;
  // A form that `parse` takes.
  std::string amount() const;
  bool admits(double measured) const { return is_maximum ? measured <= value : measured >= value; }
};

struct GateSpec {
  std::vector<Limit> limits;
  std::string output;      // the file that the program writes
  std::string reference;   // and what it should hold
  bool needs_gpu = false;  // so that a run which finds none has fallen back
  bool allow_fallback = false;
  bool allow_non_finite = false;
  Load load;
  Words bench;  // if not empty, llama-bench is measured in the program's place, with these arguments

  // Replaces an earlier limit of its kind.
  void set(const Limit& limit);
  bool limits_error() const;
};

}  // namespace opscope::flags
