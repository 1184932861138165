// The summaries that stand for a long series, each against the series itself.
#include <bit>
#include <numeric>
#include <set>

#include "base/coverage.h"
#include "base/distribution.h"
#include "base/statistics.h"
#include "base/thinned.h"
#include "property.h"

namespace opscope::base {
namespace {

// From a nanosecond to a minute, evenly over the powers of two.
rc::Gen<float> any_duration_ns() {
  return rc::gen::map(rc::gen::resize(100, rc::gen::inRange(0, 36'000)),
                      [](int exponent) { return std::round(std::exp2(static_cast<float>(exponent) / 1000)); });
}

double by_nearest_rank(std::vector<float> values, int percent) {
  std::ranges::sort(values);
  return values[(values.size() * static_cast<size_t>(percent) + 99) / 100 - 1];
}

TEST(Distribution, IsExactUntilCondensedAndThenWithinOnePercentHoweverItIsMerged) {
  expect_for_all([] {
    const bool condenses = *rc::gen::arbitrary<bool>();
    Distribution merged;
    std::vector<float> all;
    for (int part = *rc::gen::inRange(1, 8); part > 0; --part) {
      Distribution of_part;
      const int repeats = *rc::gen::inRange(1, 4);
      for (const float ns : *rc::gen::nonEmpty(rc::gen::container<std::vector<float>>(any_duration_ns()))) {
        of_part.add(ns);
        all.insert(all.end(), static_cast<size_t>(repeats), ns);
      }
      if (condenses && (part == 1 || *rc::gen::arbitrary<bool>())) of_part.condense();
      merged.merge(of_part, repeats);
    }
    RC_ASSERT(merged.is_exact() == !condenses);
    RC_ASSERT(merged.least() == std::ranges::min(all) && merged.most() == std::ranges::max(all));
    for (const int percent : {25, 50, 99}) {
      const double expected = by_nearest_rank(all, percent);
      RC_ASSERT(std::abs(merged.percentile(percent / 100.0) - expected) <= (condenses ? 0.01 * expected : 0));
    }
  });
}

TEST(Coverage, CountsEachMomentOnceAcrossBatches) {
  expect_for_all([](const std::vector<std::vector<std::pair<uint8_t, uint8_t>>>& batches) {
    Coverage coverage;
    std::set<int64_t> moments;
    int64_t batch_start = 0;
    for (const auto& batch : batches) {
      int64_t earliest = batch.empty() ? batch_start : INT64_MAX;
      for (const auto& [offset, length] : batch) {
        const int64_t start = batch_start + offset;
        coverage.add(start, start + length % 8 + 1);
        for (int64_t moment = start; moment <= start + length % 8; ++moment) moments.insert(moment);
        earliest = std::min(earliest, start);
      }
      coverage.end_batch();
      batch_start = earliest;
    }
    RC_ASSERT(coverage.length() == std::ssize(moments));
  });
}

TEST(Thinned, KeepsAnEvenSampleOrEachGroupsBest) {
  expect_for_all([](const std::vector<int>& values) {
    RC_PRE(!values.empty());
    const size_t most = *rc::gen::inRange<size_t>(1, 20);
    Thinned<size_t> places;
    Thinned<int> peaks([](const int& later, const int& earlier) { return later > earlier; });
    for (size_t place = 0; place < values.size(); ++place) {
      places.add(place);
      peaks.add(values[place]);
      places.limit_to(most);
      peaks.limit_to(most);
    }
    const size_t stride = std::bit_ceil((values.size() + most - 1) / most);
    RC_ASSERT(places.items().size() == (values.size() + stride - 1) / stride);
    for (size_t i = 0; i < places.items().size(); ++i) {
      RC_ASSERT(places.items()[i] == i * stride);
      RC_ASSERT(peaks.items()[i] ==
                std::ranges::max(std::span(values).subspan(i * stride, std::min(stride, values.size() - i * stride))));
    }
  });
}

TEST(TrimmedMean, IsYuensEstimate) {
  // By hand: the middle eight add up to 177, and the winsorised values' squared deviations to 1420.1, over 8 * 7.
  const Estimate estimate = estimate_trimmed_mean({12, 14, 18, 25, 32, 44, 12, 14, 18, 250});
  EXPECT_NEAR(estimate.value, 22.125, 1e-9);
  EXPECT_NEAR(estimate.variance, 25.3589, 1e-3);
  EXPECT_EQ(estimate.degrees_of_freedom, 7);
}

TEST(StudentT, AgreesWithPublishedTables) {
  for (const auto& [degrees, error_rate, t] : std::vector<std::array<double, 3>>{
           {1, 0.01, 63.657}, {2, 0.001, 31.599}, {3, 0.01, 5.841}, {14, 0.002, 3.787}, {30, 0.001, 3.646}})
    EXPECT_NEAR(student_t(degrees, error_rate), t, 0.002);
}

}  // namespace
}  // namespace opscope::base
