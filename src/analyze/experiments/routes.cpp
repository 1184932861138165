#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analyze/experiments/experiments.h"
#include "analyze/tables/tables.h"
#include "flags/words.h"
#include "table/units.h"

namespace opscope::analyze {
namespace {

using model::kRoutes;
using model::RoutedWeight;

constexpr std::array<const char*, kRoutes> kRouteNames = {"fp16", "chunked", "f32"};
constexpr size_t kChunked = 1;
constexpr size_t kSingle = 2;

bool is_past_help(const RoutedWeight& weight) { return weight.non_finite[kSingle] > 0; }

// The cheapest of all, if none helps.
size_t cheapest_finite(const RoutedWeight& weight) {
  return is_past_help(weight) || weight.non_finite[0] == 0 ? 0 : weight.non_finite[kChunked] == 0 ? kChunked : kSingle;
}

bool is_selected(const std::string& name, const std::vector<std::string>& selectors) {
  return std::ranges::any_of(selectors, [&](const std::string& part) { return name.find(part) != std::string::npos; });
}

// Each weight's name, or the part after its layer's number if that takes in no weight which could do with less.
std::vector<std::string> selectors_for(size_t route, const std::vector<RoutedWeight>& weights,
                                       const std::vector<size_t>& needs) {
  std::vector<std::string> selectors;
  for (size_t i = 0; i < weights.size(); ++i) {
    const std::string& name = weights[i].name;
    if (needs[i] != route || is_selected(name, selectors)) continue;
    const size_t digit = name.find_last_of("0123456789");
    const std::string ending = digit != std::string::npos && name[digit + 1] == '.' ? name.substr(digit + 2) : name;
    size_t sharers = 0;
    bool takes_too_much = ending.empty();
    for (size_t other = 0; other < weights.size(); ++other) {
      if (!is_selected(weights[other].name, {ending})) continue;
      ++sharers;
      takes_too_much = takes_too_much || needs[other] < route;
    }
    selectors.push_back(takes_too_much || sharers == 1 ? name : ending);
  }
  return selectors;
}

std::string cheapest_settings(const model::Experiments& found) {
  std::vector<size_t> needs;
  for (const RoutedWeight& weight : found.weights) needs.push_back(cheapest_finite(weight));
  const std::vector<std::string> chunked = selectors_for(kChunked, found.weights, needs);
  // One name may be part of another, whose partial sums can overflow though its whole sums do not.
  for (size_t i = 0; i < needs.size(); ++i) {
    if (is_selected(found.weights[i].name, chunked) && found.weights[i].non_finite[kChunked] > 0) needs[i] = kSingle;
  }
  std::string text = "SD_OCL_Q4_GEMM_F32_ACT_NO_AUTO=1";
  // An empty list is given too where it replaces one that was in force.
  const auto add = [&](const char* variable, size_t route, const std::vector<std::string>& selectors) {
    if (!selectors.empty() || std::ranges::count(found.weights, route, &RoutedWeight::route) > 0)
      text += fmt::format(" {}={}", variable, flags::shell_word(fmt::format("{}", fmt::join(selectors, ","))));
  };
  add("SD_OCL_Q4_GEMM_F32_ACT_SUBSTR", kSingle, selectors_for(kSingle, found.weights, needs));
  add("SD_OCL_Q4_GEMM_FP16_CHUNK_ACC_SUBSTR", kChunked, chunked);
  if (!chunked.empty()) text += fmt::format(" SD_OCL_Q4_GEMM_FP16_CHUNK_ITERS={}", found.chunk_iterations);
  return text;
}

void add_verdict(const model::Experiments& found, Report& report) {
  std::vector<std::string> overflowing;
  std::vector<std::string> at_risk;
  std::vector<std::string> broken;
  bool is_cheapest = true;
  int64_t unjudged = 0;
  for (const RoutedWeight& weight : found.weights) {
    if (weight.non_finite[weight.route] > 0) (is_past_help(weight) ? broken : overflowing).push_back(weight.name);
    if (weight.non_finite[0] > 0) at_risk.push_back(weight.name);
    is_cheapest = is_cheapest && weight.route == cheapest_finite(weight);
    unjudged += weight.unjudged_calls;
  }
  if (unjudged > 0) {
    report.notes.push_back(
        {"routes-unjudged", fmt::format("{} products were not judged, since the program gave them values that were not "
                                        "finite. Run again with the selectors to cover those, or with --numerics.",
                                        format_count(unjudged))});
  }
  const std::string settings = cheapest_settings(found);
  const std::string advice = "These are the cheapest settings that keep these products finite:";
  if (!broken.empty()) {
    report.findings.push_back(
        {"no-finite-route", fmt::format("Products with {} are not finite even in f32.", list_names(broken)),
         "No route helps, since the fault is not fp16's. --numerics shows what the weight holds."});
  }
  if (!overflowing.empty()) {
    report.findings.push_back(
        {"route-overflow",
         fmt::format("Products with {} overflowed on the routes that they took.", list_names(overflowing)),
         advice,
         0,
         {},
         {},
         settings});
  } else if (!is_cheapest) {
    report.findings.push_back({"route-costly",
                               "No route overflowed, but some weights took a dearer one than they need.",
                               advice,
                               0,
                               {},
                               {},
                               settings});
  } else if (!found.weights.empty() && broken.empty()) {
    report.heading.push_back(at_risk.empty() ? "No product that took a route overflows in fp16."
                                             : "No route overflowed, and each weight took the cheapest that it can.");
  }
  report.summary.push_back({"q4_selectors", found.weights.empty() ? Cell() : Cell(settings)});
}

}  // namespace

void add_routes(const Profile& profile, Report& report) {
  const model::Experiments& found = profile.catalog.experiments;
  Table table{"q4_routes",
              "Q4 routes by weight, least headroom first",
              {{"weight", "weight"},
               {"route", "took"},
               {"automatic", "", Unit::kCount, Column::kDataOnly},
               {"cheapest_route", "needs"},
               {"calls", "calls", Unit::kCount, 5},
               {"largest_activation", "activation", Unit::kValue, 4},
               {"largest_result", "result", Unit::kValue, 3},
               {"non_finite_delivered", "", Unit::kCount, Column::kDataOnly}},
              {},
              {},
              10};
  for (const std::string route : kRouteNames) {
    table.columns.push_back({route + "_error", route + " error", Unit::kValue, route == "f32" ? 6 : 2});
    table.columns.push_back({route + "_overflows", route + " overflows", Unit::kCount,
                             route == "f32"    ? 6
                             : route == "fp16" ? 1
                                               : 3});
  }
  std::vector<RoutedWeight> weights = found.weights;
  std::ranges::stable_sort(weights, std::greater(), [](const RoutedWeight& it) {
    return std::pair(is_past_help(it) ? kRoutes : cheapest_finite(it),
                     std::max(it.largest_result, it.largest_activation));
  });
  for (const RoutedWeight& it : weights) {
    if (!matches_pattern(it.name, profile.filter.name)) continue;
    const auto judged = [&](Cell cell) { return it.calls > it.unjudged_calls ? std::move(cell) : Cell(); };
    Cells& row = table.rows.emplace_back(Cells{it.name, kRouteNames[it.route], whole(it.is_automatic ? 1 : 0),
                                               judged(is_past_help(it) ? "none" : kRouteNames[cheapest_finite(it)]),
                                               it.calls, judged(it.largest_activation), judged(it.largest_result),
                                               whole(it.non_finite_delivered)});
    for (size_t route = 0; route < kRoutes; ++route) {
      row.push_back(it.non_finite[route] > 0 ? Cell()
                                             : ratio(std::sqrt(it.error_squares[route]), std::sqrt(it.exact_squares)));
      row.push_back(judged(whole(it.non_finite[route])));
    }
  }
  if (!weights.empty())
    table.notes.emplace_back("Errors are relative to the exact product, from inputs that no overflow has touched.");
  Table unrouted{"q4_unrouted",
                 "Quantised products left to ggml",
                 {{"calls", "calls", Unit::kCount}, {"reason", "because"}},
                 {},
                 {}};
  for (const auto& [reason, calls] : found.unrouted) unrouted.rows.push_back({calls, reason});
  if (weights.empty())
    report.notes.push_back(
        {"nothing-routed", "No product took a route: these are for 4-bit weights and several columns."});
  for (const char* variable : {"SD_OCL_Q4_GEMM_F32_ACT_SUBSTR", "SD_OCL_Q4_GEMM_FP16_CHUNK_ACC_SUBSTR"}) {
    note_unmatched(profile.catalog.run, variable, report, [&](const std::string& part) {
      return std::ranges::any_of(weights, [&](const RoutedWeight& it) { return is_selected(it.name, {part}); });
    });
  }
  add_verdict(found, report);
  report.tables.push_back(std::move(table));
  report.tables.push_back(std::move(unrouted));
}

}  // namespace opscope::analyze
