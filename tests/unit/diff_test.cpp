// What stands out against the rest of a run, on synthetic runs whose speeds differ by more than the change.
#include <gmock/gmock.h>

#include <cmath>
#include <functional>
#include <random>

#include "analyze/diff/changes.h"
#include "trace_builder.h"

namespace opscope::analyze {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

// The time of each op's call, given the run's index and the token's.
using Timing = std::function<std::vector<double>(int run, int token)>;

Sample runs_of(const Timing& timing) {
  Sample sample;
  for (int run = 0; run < 4; ++run) {
    TraceBuilder b;
    std::vector<uint32_t> groups;
    for (size_t op = 0; op < timing(0, 0).size(); ++op) {
      const uint32_t weight = b.input("w" + std::to_string(op) + ".weight", {32, 32, 1, 1});
      groups.push_back(b.group({b.node("MUL_MAT", "", {32, 1, 1, 1}, {weight, b.input("x", {32, 1, 1, 1})})}));
    }
    for (int token = 0; token < 9; ++token) {
      std::vector<TraceBuilder::Op> ops;
      for (const double us : timing(run, token))
        ops.push_back({groups[ops.size()], static_cast<int64_t>(us * (1000 + 200 * run))});
      b.batch(1, token);
      b.split("CPU", ops);
    }
    const Profile& profile = b.profile();
    sample.runs.push_back(sample_of(profile, profile.stages.at(0), measure_stages(profile, "weight").at(0)));
    sample.runs.back().number = sample.runs.size();
  }
  return sample;
}

std::map<std::string, int64_t> percents_standing_out(const Timing& a, const Timing& b) {
  std::map<std::string, int64_t> percents;
  for (const Difference& change : changes_by_row(runs_of(a), runs_of(b))) {
    if (change.stands_out()) percents[change.name] = std::lround(100 * change.against_rest.value().value);
  }
  return percents;
}

Timing steady(const std::vector<double>& us) {
  return [us](int /*run*/, int /*token*/) { return us; };
}

TEST(AgainstRest, ASlowerMachineIsNoChange) {
  EXPECT_THAT(percents_standing_out(steady({40, 30, 20, 10}), steady({60, 45, 30, 15})), IsEmpty());
}

TEST(AgainstRest, ARowThatIsMostOfTheRunIsNotItsOwnMeasure) {
  EXPECT_THAT(percents_standing_out(steady({800, 60, 50, 40}), steady({880, 60, 50, 40})),
              ElementsAre(Pair("MUL_MAT w0", 10)));
}

TEST(AgainstRest, AFewInterruptedCallsHideNothing) {
  const Timing interrupted = [](int run, int token) {
    return std::vector<double>{run == 1 && token == 3 ? 400.0 : 44.0, 30, 20, 10};
  };
  EXPECT_THAT(percents_standing_out(steady({40, 30, 20, 10}), interrupted), ElementsAre(Pair("MUL_MAT w0", 10)));
}

TEST(AgainstRest, ManySmallRowsThatWanderDoNotOutvoteTheLargeOnes) {
  const auto with_first = [](double first_us) {
    return [first_us](int run, int /*token*/) {
      const double small_us = run % 2 == 0 ? 15 : 25;
      return std::vector<double>{first_us, 100, 100, 100, small_us, small_us, small_us, small_us, small_us};
    };
  };
  EXPECT_THAT(percents_standing_out(with_first(100), with_first(110)), ElementsAre(Pair("MUL_MAT w0", 10)));
}

TEST(Noise, ARunThatIsFarSlowerThanTheOthersIsDisturbed) {
  const Sample sample = runs_of([](int run, int /*token*/) { return std::vector<double>{run == 1 ? 400.0 : 40.0}; });
  EXPECT_THAT(sample.disturbed_runs(), ElementsAre(2));
  EXPECT_THAT(runs_of(steady({40})).disturbed_runs(), IsEmpty());
}

TEST(Noise, ManyRowsThatVaryByChanceAreSeldomCalledChanged) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same runs each time
  std::lognormal_distribution<double> chance(0, 0.1);
  const auto sample = [&] {
    Sample side;
    for (int run = 0; run < 5; ++run) {
      RunSample& added = side.runs.emplace_back();
      for (int row = 0; row < 78; ++row) {
        const double ns = 1000 * chance(random);
        added.rows[{{"ADD", std::to_string(row)}}] = {ns, ns, ns, true, {"CPU"}};
        added.total_ns += ns;
      }
    }
    return side;
  };
  int false_alarms = 0;
  for (int diff = 0; diff < 40; ++diff) {
    const Sample a = sample();
    false_alarms += std::ranges::any_of(changes_by_row(a, sample()), &Difference::is_beyond_noise) ? 1 : 0;
  }
  // Without the correction it would be 39 of the 40, and the rows' common error rate allows 4.
  EXPECT_LE(false_alarms, 6);
}

}  // namespace
}  // namespace opscope::analyze
