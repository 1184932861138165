#include <gmock/gmock.h>

#include "analyze/pieces/sensor_sums.h"
#include "observe/energy_sum.h"
#include "observe/function_name.h"
#include "property.h"
#include "rerun/measure.h"

namespace opscope {
namespace {

// Milliseconds and watts of an H200 as it starts to decode. Its own counter gained 2758 J meanwhile.
TEST(EnergySum, OfAveragedPowerIsThatOfTheGpusCounter) {
  const std::vector<std::pair<int64_t, double>> readings = {
      {1203, 85.8},   {1461, 94.8},   {1721, 103.4},  {1975, 115.2}, {2229, 118.2}, {2483, 135.9}, {2737, 189.8},
      {2993, 226.0},  {3247, 283.0},  {3502, 302.0},  {3755, 301.3}, {4020, 303.0}, {4274, 302.4}, {4528, 304.2},
      {4781, 307.2},  {5034, 309.0},  {5288, 308.7},  {5542, 305.6}, {5795, 303.7}, {6052, 300.2}, {6306, 299.8},
      {6560, 302.0},  {6820, 303.9},  {7074, 305.9},  {7328, 305.7}, {7582, 305.2}, {7835, 306.8}, {8088, 307.4},
      {8341, 310.6},  {8595, 311.0},  {8852, 311.8},  {9105, 312.2}, {9360, 311.6}, {9620, 311.1}, {9873, 310.4},
      {10128, 312.3}, {10381, 314.5}, {10635, 314.7}, {10888, 314.2}};
  observe::EnergySum sum(true);
  std::vector<double> joules(readings.size());
  std::ranges::transform(readings, joules.begin(),
                         [&](const auto& it) { return sum.add(it.first * 1'000'000, it.second); });
  EXPECT_NEAR(joules.back() - joules.front(), 2758, 28);
}

// The long forms are as c++filt prints them.
TEST(FunctionNames, LoseTheirTypesAndWhatCompilersAdd) {
  for (const auto& [demangled, shown] : std::initializer_list<std::pair<const char*, const char*>>{
           {"ggml_graph_compute._omp_fn.0", "ggml_graph_compute"},
           {"memcpy@@GLIBC_2.14", "memcpy"},
           {"void (anonymous namespace)::tiles<4, (ggml_type)8>::run<2>(long, float*) const [clone .isra.0]",
            "tiles<4, (ggml_type)8>::run<2>"},
           {"server::update()::{lambda(int, bool)#2}::operator()(int, bool) const",
            "server::update::{lambda(int, bool)#2}::operator()"},
           {"operator new(unsigned long)", "operator new"},
           {"bool operator< <int>(box<int> const&, box<int> const&)", "operator<<int>"},
           {"cells::operator->() const", "cells::operator->"},
           {"token_to_piece[abi:cxx11](vocab const*, int)", "token_to_piece"},
           {"void std::__adjust_heap<llama_token_data*, long, llama_token_data, __gnu_cxx::__ops::_Iter_comp_iter<bool "
            "(*)(llama_token_data const&)> >(llama_token_data*, long)",
            "std::__adjust_heap<>"}})
    EXPECT_EQ(observe::short_function_name(demangled), shown);
}

TEST(FunctionNames, OfAnyTextAreNoLongerThanIt) {
  expect_for_all([] {
    const std::vector<std::string> parts = {"operator", "(", ")", "<", ">", "{", "}", " ", " const", "f", "::"};
    std::string name;
    for (const std::string& part : *rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(parts)))
      name += part;
    RC_ASSERT(observe::short_function_name(name).size() <= name.size());
    RC_ASSERT(observe::short_function_name(name).empty() == name.empty());
  });
}

TEST(Energy, OfThePartsOfAnIntervalAddsUpToTheCountersGain) {
  expect_for_all([] {
    model::SensorReading before;
    model::SensorReading after;
    before.joules = *rc::gen::inRange(0, 1'000'000);
    const double gain = *rc::gen::inRange(1, 1000);
    after.joules = before.joules.value_or(0) + gain;
    after.time_ns = *rc::gen::inRange<int64_t>(2, 3'000'000'000);
    const int64_t cut_ns = *rc::gen::inRange<int64_t>(0, after.time_ns);
    analyze::SensorSum sum;
    sum.add(before, after, cut_ns);
    sum.add(before, after, after.time_ns - cut_ns);
    RC_ASSERT(std::abs(sum.joules - gain) < 1e-6);
  });
}

TEST(Results, AgreeWithinRoundingButNotWithOneWrongValue) {
  const std::vector<float> right(100'000, 2);
  const auto with = [&](float value, size_t count) {
    std::vector<float> changed = right;
    std::fill_n(changed.begin(), count, value);
    return changed;
  };
  EXPECT_NEAR(rerun::compare_results(right, with(2.02F, right.size()), true).error, 1e-4, 1e-7);
  EXPECT_TRUE(rerun::compare_results(right, with(2.02F, right.size()), true).holds);
  EXPECT_FALSE(rerun::compare_results(right, with(2.02F, right.size()), false).holds);
  for (const float wrong : {0.0F, NAN, INFINITY})
    EXPECT_FALSE(rerun::compare_results(right, with(wrong, 1), true).holds);
  EXPECT_FALSE(rerun::compare_results(with(0, right.size()), right, true).holds);
}

}  // namespace
}  // namespace opscope
