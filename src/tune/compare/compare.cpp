#include "tune/compare/compare.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/statistics.h"
#include "table/units.h"
#include "tune/compare/png.h"

namespace opscope::tune {
namespace {

using table::Cell;
using Kind = Output::Kind;

constexpr size_t kRgba = 4;
constexpr double kWhite = 255;

std::vector<int64_t> squeezed(std::vector<int64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

std::string describe_shape(const Output& output) {
  const std::vector<int64_t>& shape = output.numbers.shape;
  return output.kind == Kind::kImage  ? fmt::format("an image of {} × {}", shape[1], shape[0])
         : output.kind == Kind::kText ? "text"
                                      : fmt::format("a tensor of shape [{}]", fmt::join(shape, ", "));
}

void require_alike(const Output& reference, const Output& output) {
  if (reference.kind == output.kind &&
      (output.kind == Kind::kText || squeezed(reference.numbers.shape) == squeezed(output.numbers.shape)))
    return;
  throw base::usage_error(
      fmt::format("the reference is {}, but the output is {}", describe_shape(reference), describe_shape(output)));
}

bool is_opaque(const Output& image) {
  for (size_t i = kRgba - 1; i < image.numbers.values.size(); i += kRgba) {
    if (image.numbers.values[i] != kWhite) return false;
  }
  return true;
}

Errors errors_of(std::vector<double>& gaps, double peak) {
  Errors errors;
  errors.max = std::ranges::max(gaps);
  double squares = 0;
  const auto count = static_cast<double>(gaps.size());
  for (const double gap : gaps) {
    errors.mae += gap / count;
    squares += gap > 0 ? (gap / errors.max) * (gap / errors.max) : 0;
  }
  errors.rmse = errors.max * std::sqrt(squares / count);
  errors.p99 = base::interpolated_percentile(gaps, 0.99);
  errors.psnr = errors.max > 0 ? 20 * std::log10(peak / errors.rmse) : INFINITY;
  return errors;
}

std::vector<int64_t> place_of(size_t index, const std::vector<int64_t>& shape) {
  std::vector<int64_t> place(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= static_cast<size_t>(shape[axis]))
    place[axis] = static_cast<int64_t>(index) % shape[axis];
  return place;
}

Cell finite_or_unknown(double value) { return std::isfinite(value) ? Cell(value) : Cell(); }

}  // namespace

NonFinite count_non_finite(const Output& output) {
  const std::vector<double>& values = output.numbers.values;
  return {std::ranges::count_if(values, [](double v) { return std::isnan(v); }),
          std::ranges::count_if(values, [](double v) { return std::isinf(v); })};
}

double Errors::named(std::string_view metric) const {
  return metric == "mae" ? mae : metric == "rmse" ? rmse : metric == "p99" ? p99 : metric == "max" ? max : psnr;
}

Comparison compare(const Output& reference, const Output& output) {
  require_alike(reference, output);
  Comparison result;
  result.shape = reference.numbers.shape;
  result.in_reference = count_non_finite(reference);
  result.in_output = count_non_finite(output);
  if (reference.words != output.words) {
    const auto at =
        static_cast<size_t>(std::ranges::mismatch(output.words, reference.words).in1 - output.words.begin());
    result.first_different_line = output.words.empty() ? 1 : output.word_lines[std::min(at, output.words.size() - 1)];
    return result;
  }

  const std::vector<double>& a = reference.numbers.values;
  const std::vector<double>& b = output.numbers.values;
  // A channel that says nothing would dilute the means.
  const bool skips_alpha = output.kind == Kind::kImage && is_opaque(reference) && is_opaque(output);
  if (skips_alpha) result.shape.back() = kRgba - 1;
  std::vector<double> gaps;
  gaps.reserve(a.size());
  double least = INFINITY;
  double most = -INFINITY;
  double worst_gap = 0;
  size_t worst = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (skips_alpha && i % kRgba == kRgba - 1) continue;
    ++result.values;
    const bool same = a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]));
    result.differing += same ? 0 : 1;
    if (std::isfinite(a[i])) {
      least = std::min(least, a[i]);
      most = std::max(most, a[i]);
    }
    if (!std::isfinite(a[i]) || !std::isfinite(b[i])) {
      result.unmatched_non_finite += same ? 0 : 1;
    } else if (gaps.emplace_back(std::abs(a[i] - b[i])) > worst_gap) {
      worst_gap = gaps.back();
      worst = i;
    }
  }
  if (worst_gap > 0) result.worst_place = place_of(worst, reference.numbers.shape);
  result.peak = output.kind == Kind::kImage  ? kWhite
                : most > least               ? most - least
                : most == least && most != 0 ? std::abs(most)
                                             : 1;
  if (result.values == 0) gaps.push_back(0);
  if (!gaps.empty()) result.errors = errors_of(gaps, result.peak);
  return result;
}

std::vector<std::string> broken_limits(const Comparison& comparison, const std::vector<flags::Limit>& limits) {
  std::vector<std::string> broken;
  for (const flags::Limit& limit : limits) {
    if (limit.quantity() != flags::Quantity::kError) continue;
    if (comparison.first_different_line)
      return {fmt::format("the text differs from line {} on", *comparison.first_different_line)};
    if (comparison.unmatched_non_finite > 0 || !comparison.errors)
      return {fmt::format("{} values are not finite, so their error has no bound",
                          std::max(comparison.in_output.total(), comparison.in_reference.total()))};
    const double measured = comparison.errors->named(limit.metric);
    if (!limit.admits(measured)) {
      broken.push_back(fmt::format("{} is {:.4g}, {} the limit of {}", limit.metric, measured,
                                   limit.is_maximum ? "over" : "under", limit.amount()));
    }
  }
  return broken;
}

std::string difference_image(const Output& reference, const Output& output) {
  require_alike(reference, output);
  const std::vector<double>& a = reference.numbers.values;
  const std::vector<double>& b = output.numbers.values;
  if (output.kind == Kind::kText || a.empty())
    throw base::usage_error("only images and tensors that hold values have a difference image");
  const bool is_image = output.kind == Kind::kImage;
  const std::vector<int64_t> shape = is_image ? std::vector{reference.numbers.shape[0], reference.numbers.shape[1]}
                                              : squeezed(reference.numbers.shape);
  const auto width =
      static_cast<size_t>(shape.size() < 2 ? std::ceil(std::sqrt(a.size())) : static_cast<double>(shape.back()));
  const size_t height =
      shape.size() < 2 ? (a.size() + width - 1) / width : static_cast<size_t>(shape[shape.size() - 2]);

  std::vector<double> gaps(width * height);
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const double gap = std::abs(a[i] - b[i]);
    double& pixel = gaps[is_image ? i / kRgba : i % gaps.size()];
    pixel = std::isfinite(gap) ? std::max(pixel, gap) : INFINITY;
    if (std::isfinite(gap)) largest = std::max(largest, gap);
  }
  std::vector<uint8_t> rgb;
  for (const double gap : gaps) {
    const double heat = gap > 0 ? 3 * gap / largest : 0;
    for (const int channel : {0, 1, 2}) {
      const double level = std::isfinite(gap) ? std::clamp(heat - channel, 0.0, 1.0) : channel != 1;
      rgb.push_back(static_cast<uint8_t>(std::ceil(kWhite * level)));
    }
  }
  return to_png(rgb, width, height);
}

table::Report comparison_report(const Comparison& comparison, const Output& output) {
  using table::Unit;
  table::Report report;
  const std::optional<size_t>& line = comparison.first_different_line;
  report.heading = {line ? fmt::format("The texts differ in their words, from line {} of B on.", *line)
                    : comparison.is_identical()
                        ? fmt::format("They are the same: {}.", describe_shape(output))
                        : fmt::format("{} of {} values differ, in {}.",
                                      table::format_count(static_cast<double>(comparison.differing)),
                                      table::format_count(static_cast<double>(comparison.values)),
                                      describe_shape(output))};
  if (!comparison.worst_place.empty()) {
    report.heading.back() +=
        fmt::format(" The largest error is at {}[{}].", output.kind == Kind::kImage ? "row, column, channel " : "",
                    fmt::join(comparison.worst_place, ", "));
  }
  report.summary = {{"kind", Cell(output.kind_name())},
                    {"shape", Cell(fmt::format("{}", fmt::join(comparison.shape, "x")))},
                    {"identical", comparison.is_identical()},
                    {"values", line ? Cell() : Cell(comparison.values)},
                    {"differing", line ? Cell() : Cell(comparison.differing)},
                    {"first_different_line", line ? table::whole(*line) : Cell()},
                    {"peak", line ? Cell() : finite_or_unknown(comparison.peak)}};
  table::Table errors{"errors",
                      output.kind == Kind::kImage ? "Error of B against A, in levels of 255" : "Error of B against A",
                      {},
                      {{}},
                      {}};
  for (const auto& [key, header] :
       {std::pair{"mae", "MAE"}, {"rmse", "RMSE"}, {"p99", "p99"}, {"max", "max"}, {"psnr", "PSNR dB"}}) {
    errors.columns.push_back({key, header, Unit::kNumber});
    errors.rows[0].push_back(comparison.errors ? finite_or_unknown(comparison.errors->named(key)) : Cell());
  }
  for (const auto& [key, header, count] : {std::tuple{"a_nan", "NaN in A", comparison.in_reference.nans},
                                           {"a_inf", "inf in A", comparison.in_reference.infinities},
                                           {"b_nan", "NaN in B", comparison.in_output.nans},
                                           {"b_inf", "inf in B", comparison.in_output.infinities}}) {
    errors.columns.push_back({key, header, Unit::kCount, output.kind == Kind::kImage ? table::Column::kDataOnly : 1});
    errors.rows[0].emplace_back(count);
  }
  for (size_t i = 0; i < errors.columns.size(); ++i)
    report.summary.push_back({errors.columns[i].key, errors.rows[0][i]});
  if (const int64_t count = comparison.in_reference.total() + comparison.in_output.total(); count > 0 && !line)
    report.notes.push_back(
        {"not-finite", "Some values are not finite. The errors cover only the places where both are."});
  report.tables = {errors};
  return report;
}

}  // namespace opscope::tune
