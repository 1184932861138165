// Holds runs to a gate.
#pragma once

#include "tune/run/measurement.h"

namespace opscope::tune {

// In order of how bad it is.
enum class Result : uint8_t { kPass, kNoisy, kFail };
constexpr std::array<std::string_view, 3> kResultNames = {"pass", "noisy", "fail"};

struct Check {
  std::string name;
  Result result = Result::kPass;
  std::string id;  // of the reason, unless it passed
  std::string reason;
  std::optional<flags::Limit> limit = {};
  std::optional<double> value = {};  // the mean of times and rates; the worst run's memory or error
  std::optional<double> low = {};    // the mean's 95% interval, from two runs on
  std::optional<double> high = {};
};

struct Verdict {
  Result result = Result::kPass;
  std::vector<Check> checks;
};

Verdict judge(const std::vector<Measurement>& runs, const flags::GateSpec& gate);

// `213 s`, `30.5 tokens/s`.
std::string format_amount(double value, flags::Quantity quantity);

table::Report gate_report(const std::string& name, const std::vector<Measurement>& runs, const Verdict& verdict);

}  // namespace opscope::tune
