#include <gmock/gmock.h>

#include "analyze/pieces/sensor_sums.h"
#include "observe/function_name.h"
#include "property.h"
#include "rerun/measure.h"

namespace opscope {
namespace {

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
