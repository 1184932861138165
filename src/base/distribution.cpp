#include "base/distribution.h"

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "base/statistics.h"

namespace opscope::base {
namespace {

// A float's exponent and the first 6 of its 23 bits of mantissa number its bucket.
constexpr int kDroppedBits = 23 - 6;
constexpr size_t kBuckets = size_t{1} << (32 - kDroppedBits);

uint16_t bucket_of(float value) { return static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> kDroppedBits); }

float middle_of(uint16_t bucket) {
  return bucket == 0 ? 0 : std::bit_cast<float>(uint32_t{bucket} << kDroppedBits | 1U << (kDroppedBits - 1));
}

}  // namespace

void Distribution::add_slowly(float value, double weight) {
  const uint16_t bucket = bucket_of(value);
  if (is_exact()) {
    values_.push_back(value);
    if (weight == 1 && weights_.empty()) return;
    weights_.resize(values_.size(), 1);
    weights_.back() = static_cast<float>(weight);
    return;
  }
  auto place = std::ranges::lower_bound(buckets_, bucket, {}, &Bucket::number);
  if (place == buckets_.end() || place->number != bucket) place = buckets_.insert(place, {0, bucket});
  place->count += weight;
  least_ = std::min(least_, value);
  most_ = std::max(most_, value);
}

void Distribution::condense() {
  if (values_.empty()) return;
  // Most distributions fill a few dozen of the buckets between their extremes, so a bit marks each that is in use.
  thread_local std::vector<double> counts(kBuckets);
  thread_local std::vector<uint64_t> in_use(kBuckets / 64);
  const std::span<double> count_of = counts;
  const std::span<uint64_t> bits = in_use;
  uint32_t least = UINT32_MAX;
  uint32_t most = 0;
  for (size_t i = 0; i < values_.size(); ++i) {
    // Floats that are not negative are in the order of their bits.
    least = std::min(least, std::bit_cast<uint32_t>(values_[i]));
    most = std::max(most, std::bit_cast<uint32_t>(values_[i]));
    const uint16_t bucket = bucket_of(values_[i]);
    count_of[bucket] += weights_.empty() ? 1 : weights_[i];
    bits[bucket / 64] |= uint64_t{1} << bucket % 64;
  }
  least_ = std::bit_cast<float>(least);
  most_ = std::bit_cast<float>(most);
  const size_t first_word = bucket_of(least_) / 64;
  const size_t last_word = bucket_of(most_) / 64;
  size_t used = 0;
  for (size_t word = first_word; word <= last_word; ++word) used += static_cast<size_t>(std::popcount(bits[word]));
  buckets_.reserve(used);
  for (size_t word = first_word; word <= last_word; ++word) {
    for (; bits[word] != 0; bits[word] &= bits[word] - 1) {
      const size_t bucket = 64 * word + static_cast<size_t>(std::countr_zero(bits[word]));
      buckets_.push_back({std::exchange(count_of[bucket], 0), static_cast<uint16_t>(bucket)});
    }
  }
  values_ = std::vector<float>();
  weights_ = std::vector<float>();
}

void Distribution::merge(const Distribution& other, double weight) {
  if (other.empty()) return;
  if (is_exact() && other.is_exact()) {
    if (weight != 1 || !weights_.empty() || !other.weights_.empty()) {
      weights_.resize(values_.size(), 1);
      for (size_t i = 0; i < other.values_.size(); ++i)
        weights_.push_back(static_cast<float>(weight * (other.weights_.empty() ? 1 : other.weights_[i])));
    }
    values_.insert(values_.end(), other.values_.begin(), other.values_.end());
    return;
  }
  condense();
  if (!other.is_exact()) return add_buckets(other, weight);
  Distribution copy = other;
  copy.condense();
  add_buckets(copy, weight);
}

void Distribution::add_buckets(const Distribution& condensed, double weight) {
  least_ = empty() ? condensed.least_ : std::min(least_, condensed.least_);
  most_ = std::max(most_, condensed.most_);
  auto place = buckets_.begin();
  for (const Bucket& added : condensed.buckets_) {
    while (place != buckets_.end() && place->number < added.number) ++place;
    if (place == buckets_.end() || place->number != added.number) {
      // There are many thousands of these, so none may have much room to spare.
      const ptrdiff_t index = place - buckets_.begin();
      if (buckets_.size() == buckets_.capacity())
        buckets_.reserve(std::max(buckets_.size() + buckets_.size() / 8 + 1, condensed.buckets_.size()));
      place = buckets_.insert(buckets_.begin() + index, {0, added.number});
    }
    place->count += weight * added.count;
  }
}

double Distribution::least() const { return is_exact() ? std::ranges::min(values_) : least_; }
double Distribution::most() const { return is_exact() ? std::ranges::max(values_) : most_; }

double Distribution::percentile(double fraction) const {
  if (is_exact() && !weights_.empty()) return weighted_percentile(values_, weights_, fraction);
  if (is_exact()) {
    std::vector<float> values = values_;
    return base::percentile(values, fraction);
  }
  double remaining = 0;
  for (const Bucket& bucket : buckets_) remaining += bucket.count;
  remaining *= fraction;
  size_t place = 0;
  while (place + 1 < buckets_.size() && (remaining -= buckets_[place].count) > 0) ++place;
  return std::clamp(middle_of(buckets_[place].number), least_, most_);
}

double Distribution::median() const {
  return is_exact() && weights_.empty() ? base::median({values_.begin(), values_.end()}) : percentile(0.5);
}

}  // namespace opscope::base
