// A made-up program on a made-up machine, for holding the search to its error rates.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "tune/search/search.h"

namespace opscope {

struct SimulatedMachine {
  double noise = 0;  // the deviation of one run's log time
  double drift = 0;  // from the machine's fastest state to its slowest
  double budget_runs = 600;
};

// The machine warms up over the first runs, and from then on wanders between its fastest and slowest.
inline tune::SearchProblem simulated_problem(const std::vector<size_t>& value_counts, const SimulatedMachine& machine,
                                             uint32_t seed,
                                             const std::function<double(const tune::Candidate&)>& true_cost) {
  struct State {
    std::mt19937 random;
    double heat = 0;
    int runs = 0;

    // By Box and Muller, since the library's distributions differ between its implementations.
    double normal() {
      const double radius = std::sqrt(-2 * std::log((static_cast<double>(random()) + 0.5) / 0x1p32));
      return radius * std::cos(2 * std::numbers::pi * static_cast<double>(random()) / 0x1p32);
    }
  };
  const auto run = [=, state = State{std::mt19937(seed)}](const tune::Candidate& candidate,
                                                          const std::string&) mutable {
    state.heat = std::clamp(state.heat + (++state.runs <= 10 ? 0.1 : 0.2 * state.normal()), 0.0, 1.0);
    const double cost =
        true_cost(candidate) * (1 + machine.drift * state.heat) * std::exp(machine.noise * state.normal());
    return tune::Trial{cost, cost > 0 ? "" : "crashed", 1};
  };
  return {value_counts, tune::Candidate(value_counts.size(), 0), machine.budget_runs, run};
}

}  // namespace opscope
