// What a run must meet.
#pragma once

#include <cstdint>

#include "flags/words.h"

namespace opscope::flags {

enum class Quantity : uint8_t { kTime, kRate, kBytes, kError };

// The names of an output's errors against its reference.
bool is_error_metric(std::string_view name);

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
  Words bench;  // if not empty, llama-bench is measured in the program's place, with these arguments

  // Replaces an earlier limit of its kind.
  void set(const Limit& limit);
  bool limits_error() const;
};

}  // namespace opscope::flags
