// The error of an output against its reference.
#pragma once

#include <optional>

#include "flags/gate_spec.h"
#include "table/report.h"
#include "tune/compare/output.h"

namespace opscope::tune {

struct NonFinite {
  int64_t nans = 0;
  int64_t infinities = 0;
  int64_t total() const { return nans + infinities; }
};
NonFinite count_non_finite(const Output& output);

// Over the places where both are finite.
struct Errors {
  double mae = 0;
  double rmse = 0;
  double p99 = 0;
  double max = 0;
  double psnr = 0;  // infinite if there is no error

  double named(std::string_view metric) const;
};

struct Comparison {
  std::vector<int64_t> shape;
  int64_t values = 0;
  int64_t differing = 0;
  int64_t unmatched_non_finite = 0;  // places that are not finite in one, and otherwise in the other
  NonFinite in_reference;
  NonFinite in_output;
  double peak = 0;  // that PSNR is relative to
  std::optional<Errors> errors;
  std::vector<int64_t> worst_place;
  std::optional<size_t> first_different_line;  // where two texts differ in more than their numbers

  bool is_identical() const { return differing == 0 && !first_different_line; }
};

// Throws if the two differ in kind or shape.
Comparison compare(const Output& reference, const Output& output);

// A sentence for each limit on an error that is not met.
std::vector<std::string> broken_limits(const Comparison& comparison, const std::vector<flags::Limit>& limits);

// A PNG that runs from black through red and yellow to white at the largest error, and is magenta where a value is
// not finite. A tensor shows its last two dimensions.
std::string difference_image(const Output& reference, const Output& output);

table::Report comparison_report(const Comparison& comparison, const Output& output);

}  // namespace opscope::tune
