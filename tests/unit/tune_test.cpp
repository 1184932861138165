#include <gmock/gmock.h>

#include "tune/gate/verdict.h"
#include "tune/search/space.h"
#include "tune_simulation.h"

namespace opscope::tune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct Scene {
  std::vector<size_t> value_counts;
  double noise;
};

class Simulation : public testing::TestWithParam<Scene> {
 protected:
  static constexpr uint32_t kSeeds = 400;

  // The share of searches that claim a gain and name a winner with the faster value, if there is one.
  static double share_of_claims(double gain) {
    const auto& [counts, noise] = GetParam();
    double claims = 0;
    double runs = 0;
    for (uint32_t seed = 0; seed < kSeeds; ++seed) {
      const size_t flag = seed % counts.size();
      const size_t value = 1 + seed / counts.size() % (counts[flag] - 1);
      const SearchResult result = search(simulated_problem(
          counts, {noise, 0.07}, seed, [&](const Candidate& c) { return c[flag] == value ? 1 - gain : 1; }));
      claims += result.outcome == Outcome::kGain && (gain == 0 || result.winner[flag] == value) ? 1 : 0;
      runs += static_cast<double>(result.runs);
    }
    RecordProperty("share", std::to_string(claims / kSeeds));
    RecordProperty("mean_runs", std::to_string(runs / kSeeds));
    return claims / kSeeds;
  }
};

TEST_P(Simulation, RarelyClaimsAGainAmongIdenticalCandidates) { EXPECT_LE(share_of_claims(0), 0.05); }
TEST_P(Simulation, FindsAGainOfFivePercent) { EXPECT_GE(share_of_claims(0.05), 0.9); }

// The first flag is the layers on a GPU, of which the last value does not fit. The second one's effect is not foreseen.
TEST(Forecasts, LeadToTheWinnerFirstAndSpareWhatCannotFit) {
  const auto cost = [](const Candidate& c) { return (10.0 - static_cast<double>(c[0])) * (c[1] == 2 ? 0.8 : 1); };
  for (uint32_t seed = 0; seed < 20; ++seed) {
    SearchProblem problem = simulated_problem({9, 3}, {0.02, 0.07}, seed, cost);
    std::vector<Candidate> tried;
    problem.run = [&, run = problem.run](const Candidate& candidate, const std::string& turn) {
      if (candidate != problem.baseline) tried.push_back(candidate);
      return run(candidate, turn);
    };
    problem.foreseen_flags = {0};
    problem.forecast = [&](const Candidate& c) {
      const double log_cost = std::log(cost({c[0], 0}));
      return Forecast{base::Interval{log_cost, log_cost - 0.1, log_cost + 0.1}, c[0] == 8 ? "too large" : ""};
    };
    const SearchResult result = search(problem);
    EXPECT_THAT(result.winner, ElementsAre(7, 2));
    EXPECT_THAT(tried.front(), ElementsAre(7, 0));
    EXPECT_THAT(tried, testing::Each(testing::Not(ElementsAre(8, testing::_))));
    EXPECT_EQ(result.skipped.at({8, 0}), "too large");
  }
}

TEST(Forecasts, ThatAreSomewhatWrongDoNotDecideTheWinner) {
  SearchProblem problem = simulated_problem({3}, {0.01, 0}, 1, [](const Candidate& c) { return c[0] == 2 ? 0.8 : 1; });
  problem.foreseen_flags = {0};
  problem.forecast = [](const Candidate& c) {
    const double log_cost = std::array{0.0, -0.15, 0.1}[c[0]];
    return Forecast{base::Interval{log_cost, log_cost - 0.05, log_cost + 0.05}, ""};
  };
  EXPECT_THAT(search(problem).winner, ElementsAre(2));
}

// The first flag moves layers to the CPU, which pays only with the threads of the second.
TEST(Forecasts, SkipNothingAsSlowThatChangesAnotherFlagToo) {
  const auto cost = [](const Candidate& c) { return c[0] == 0 ? 1 : c[1] == 0 ? 3 : 0.7; };
  SearchProblem problem = simulated_problem({2, 2}, {0.01, 0}, 1, cost);
  problem.foreseen_flags = {0};
  problem.forecast = [&](const Candidate& c) {
    const double log_cost = std::log(cost({c[0], 0}));
    return Forecast{base::Interval{log_cost, log_cost - 0.05, log_cost + 0.05}, ""};
  };
  const SearchResult result = search(problem);
  EXPECT_THAT(result.winner, ElementsAre(1, 1));
  EXPECT_THAT(result.skipped, ElementsAre(testing::Key(ElementsAre(1, 0))));
}

INSTANTIATE_TEST_SUITE_P(Tune, Simulation,
                         testing::Values(Scene{{2}, 0.02}, Scene{{8}, 0.02}, Scene{{4, 3, 2}, 0.02}, Scene{{2}, 0.07},
                                         Scene{{8}, 0.07}, Scene{{4, 3, 2}, 0.07}),
                         [](const auto& info) {
                           size_t candidates = 1;
                           for (const size_t count : info.param.value_counts) candidates *= count;
                           return fmt::format("{}Candidates{:.0f}PercentNoise", candidates, 100 * info.param.noise);
                         });

TEST(Search, RunsAHopelessCandidateOnceAndACrashingOneOnce) {
  const SearchResult result = search(simulated_problem({4}, {0.01, 0}, 1, [](const Candidate& c) {
    return std::array{1.0, 5.0, 0.0, 0.7}[c[0]];
  }));
  EXPECT_EQ(result.winner, Candidate{3});
  EXPECT_EQ(result.records.at({1}).log_costs.size(), 1);
  EXPECT_EQ(result.records.at({2}).failure, "crashed");
  EXPECT_NEAR(result.baseline_cost / result.winner_cost, 1 / 0.7, 0.05);
}

TEST(Search, FindsTwoFlagsThatHelpOnlyTogether) {
  const auto cost = [](const Candidate& c) { return c[0] == 2 && c[2] == 1 ? 0.6 : 1.0; };
  const SearchResult result = search(simulated_problem({3, 3, 2}, {0.01, 0.07}, 1, cost));
  EXPECT_EQ(result.outcome, Outcome::kGain);
  EXPECT_EQ(cost(result.winner), 0.6);
}

TEST(Search, TakesTheRunnerUpIfTheFastestFailsItsVerification) {
  SearchProblem problem = simulated_problem({3}, {0.01, 0}, 1, [](const Candidate& c) {
    return std::array{1.0, 0.8, 0.6}[c[0]];
  });
  problem.verify = [](const Candidate& c) { return Trial{1, c[0] == 2 ? "out of memory" : "", 1}; };
  const SearchResult result = search(problem);
  EXPECT_EQ(result.winner, Candidate{1});
  EXPECT_EQ(result.records.at({2}).failure, "out of memory");
}

TEST(Search, KeepsToItsBudgetAndNeverClaimsWhatItCouldNotConfirm) {
  for (double budget = 1; budget < 60; ++budget) {
    const SearchResult result = search(simulated_problem(
        {5, 4}, {0.03, 0.07, budget}, 1, [](const Candidate& c) { return 1 - 0.1 * static_cast<double>(c[0]); }));
    EXPECT_LE(result.seconds, budget);
    EXPECT_TRUE(result.outcome == Outcome::kGain ? result.pairs >= 3 : result.outcome == Outcome::kUndecided) << budget;
    EXPECT_TRUE(budget < 30 || result.outcome == Outcome::kGain) << budget;
  }
}

Space space_of(const flags::Words& command, const flags::Words& tries) {
  return {flags::Launch::of(command), tries, {}, flags::Registry::shipped()};
}

TEST(Space, ChangesASwitchInPlaceUnderAnySpelling) {
  const Space space =
      space_of({"llama-cli", "--threads", "8", "-m", "x", "-t", "9"}, {"-t=2,unset", "A=a\\,b,\\unset"});
  EXPECT_THAT(space.launch_of({1, 0}).command, ElementsAre("llama-cli", "-t", "2", "-m", "x"));
  EXPECT_THAT(space.launch_of({2, 0}).command, ElementsAre("llama-cli", "-m", "x"));
  EXPECT_EQ(space.launch_of({0, 1}).variables.at("A"), "a,b");
  EXPECT_EQ(space.launch_of({0, 2}).variables.at("A"), "unset");
}

TEST(Space, GivesMoreSlotsTheRoomThatEachHad) {
  const Space divided = space_of({"llama-server", "-np", "2", "--ctx-size", "1024"}, {"-np=1,4"});
  EXPECT_EQ(divided.describe({1}), "-np 1");
  EXPECT_THAT(divided.launch_of({2}).command, ElementsAre("llama-server", "-np", "4", "-c", "2048"));
  EXPECT_THAT(divided.preset_of({2}).arguments, ElementsAre("-np", "4", "-c", "2048"));
  EXPECT_EQ(space_of({"llama-server", "-c", "1024"}, {"-np=2"}).describe({1}), "-np 2 --kv-unified");
  EXPECT_EQ(space_of({"llama-server", "-np", "1"}, {"-np=2"}).describe({1}), "-np 2 --kv-unified");
  EXPECT_EQ(space_of({"llama-server", "-np", "1", "-c", "64", "-kvu"}, {"-np=2"}).describe({1}), "-np 2");
  EXPECT_EQ(space_of({"llama-server", "-np", "1", "-c", "64"}, {"-np=2", "-c=96"}).describe({1, 0}), "-np 2");
}

TEST(Space, LeavesTheWordAfterASwitchThatStandsAlone) {
  EXPECT_THAT(space_of({"opscope", "replay", "--fast", "bundle"}, {"--fast"}).launch_of({1}).command,
              ElementsAre("opscope", "replay", "bundle"));
}

TEST(Space, MovesFlagsThatDependOnEachOtherTogether) {
  const Space batches = space_of({"llama-bench", "-b", "8", "-ub", "8"}, {"-ub=256", "-b=64,512"});
  EXPECT_EQ(batches.describe(batches.settle({1, 0}, 0)), "-ub 256 -b 512");
  const Space tiles = space_of({"sd-cli"}, {"--vae-tiling", "--vae-tile-size=16"});
  EXPECT_EQ(tiles.describe(tiles.settle({0, 1}, 1)), "--vae-tiling --vae-tile-size 16");
  EXPECT_EQ(tiles.describe(tiles.settle({0, 1}, 0)), "baseline");
}

Verdict judge_walls(const std::vector<int64_t>& seconds, const char* limit) {
  std::vector<Measurement> runs(seconds.size());
  for (size_t i = 0; i < runs.size(); ++i) runs[i].wall_ns = seconds[i] * 1'000'000'000;
  flags::GateSpec gate;
  gate.set(flags::Limit::parse("wall", limit, true));
  return judge(runs, gate);
}

TEST(Gate, AnswersByWhereTheIntervalLies) {
  // The mean is 100 and its standard error 0.7071, and t is 2.776 for 4 degrees of freedom.
  const std::vector<int64_t> runs = {98, 99, 100, 101, 102};
  const Check check = judge_walls(runs, "102s").checks.back();
  EXPECT_NEAR(check.low.value_or(0) / 1e9, 98.037, 0.01);
  EXPECT_NEAR(check.high.value_or(0) / 1e9, 101.963, 0.01);
  EXPECT_EQ(check.result, Result::kPass);
  EXPECT_EQ(judge_walls(runs, "101.9s").result, Result::kNoisy);
  EXPECT_EQ(judge_walls(runs, "98.1s").result, Result::kNoisy);
  EXPECT_EQ(judge_walls(runs, "98s").result, Result::kFail);
  EXPECT_EQ(judge_walls({200, 300}, "100s").result, Result::kFail);
}

TEST(Gate, FailsARunThatLacksTheLimitedPhase) {
  Measurement run;
  run.phases["sampling"] = {1e9, 0};
  flags::GateSpec gate;
  gate.set(flags::Limit::parse("generate_image", "40s", true));
  const Verdict verdict = judge({run}, gate);
  EXPECT_EQ(verdict.result, Result::kFail);
  EXPECT_THAT(verdict.checks.back().reason, HasSubstr("no phase generate_image, only sampling"));
}

}  // namespace
}  // namespace opscope::tune
