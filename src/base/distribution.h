// The percentiles of many durations, in bounded memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace opscope::base {

// It starts out exact, by keeping every value. `condense` turns it into a histogram whose buckets grow with their
// values, as in DDSketch (Masson, Rim and Lee, 2019) and HdrHistogram: 64 buckets for each power of two, so that a
// bucket's middle is within 0.8% of any value in it. Histograms add up without further loss, so the error is the same
// however often they are merged. The least and the greatest value always stay exact.
class Distribution {
 public:
  // Values are not negative.
  [[gnu::always_inline]] void add(float value, double weight = 1) {
    if (weight != 1 || !is_exact() || !weights_.empty() || values_.size() == values_.capacity()) [[unlikely]]
      return add_slowly(value, weight);
    // A graph's ops add to hundreds of distributions in turn, which is more streams than a processor follows by itself.
    __builtin_prefetch(values_.data() + std::min(values_.size() + 16, values_.capacity()), 1);
    values_.push_back(value);
  }
  // Each of the other's values counts `weight` times. The result is exact only if both were.
  void merge(const Distribution& other, double weight = 1);
  void condense();
  void reserve(size_t values) { values_.reserve(values); }

  bool empty() const { return values_.empty() && buckets_.empty(); }
  bool is_exact() const { return buckets_.empty(); }

  // None of these may be empty. A percentile is by nearest rank, and the median of an even count lies between two
  // values.
  double least() const;
  double most() const;
  double percentile(double fraction) const;
  double median() const;

 private:
  struct Bucket {
    double count = 0;
    uint16_t number = 0;
  };

  void add_slowly(float value, double weight);
  void add_buckets(const Distribution& condensed, double weight);

  std::vector<float> values_;
  std::vector<float> weights_;  // empty while all are 1

  std::vector<Bucket> buckets_;  // in order
  float least_ = 0;
  float most_ = 0;
};

}  // namespace opscope::base
