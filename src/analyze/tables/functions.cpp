// The tables of `--functions`: the functions within each op, the host's calls between graphs, and counters by op.
#include "analyze/tables/functions.h"

#include <fmt/format.h>

#include "analyze/naming/frames.h"
#include "analyze/tables/row_set.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

constexpr int64_t kFewestSamplesOfTree = 8;

std::string place_of(const Profile& profile, const SampleTotal& total) {
  return total.op.empty() ? name_of_place(total.activity, profile.stages[total.stage].phase) : total.op;
}

struct SampledPath {
  std::vector<std::string> names;
  const SampleTotal* total;
};

// A sample copies only the top of a stack, so a deep one lacks its outer calls, and would make a tree of its own. It
// gets them from the other samples, as far as those agree on who calls whom.
void restore_outer_calls(std::vector<SampledPath>& paths) {
  std::map<std::string, std::set<std::string>> callers;
  for (const SampledPath& path : paths) {
    for (size_t depth = 1; depth < path.names.size(); ++depth) callers[path.names[depth]].insert(path.names[depth - 1]);
  }
  for (SampledPath& path : paths) {
    // Code without a symbol is many functions under one name.
    while (!path.names.empty() && !path.names[0].starts_with('(')) {
      const std::set<std::string>& known = callers[path.names[0]];
      if (known.size() != 1 || std::ranges::count(path.names, *known.begin()) > 0) break;
      path.names.insert(path.names.begin(), *known.begin());
    }
  }
}

// Of a chain of functions that each spend nearly all their time in the next, the last two say enough.
const FlameNode& past_wrappers(const FlameNode& node) {
  const auto main_callee = [](const FlameNode& caller) {
    const auto found = std::ranges::find_if(caller.children,
                                            [&](const FlameNode& it) { return it.total_ns >= 0.97 * caller.total_ns; });
    return found == caller.children.end() ? nullptr : &*found;
  };
  const FlameNode* kept = &node;
  for (const FlameNode* next = nullptr; (next = main_callee(*kept)) && main_callee(*next);) kept = next;
  return *kept;
}

struct CallListing {
  const Profile& profile;
  const Stage& stage;
  double least_ns;
  Table& table;

  void add(const FlameNode& node, size_t depth, double scale) const {
    table.rows.push_back(Cells{std::string(2 * depth, ' ') + node.name, node.name, whole(depth)} +
                         stage_cells(profile, stage) +
                         Cells{whole(scale * node.total_ns), whole(scale * node.self_ns),
                               ratio(scale * node.total_ns, static_cast<double>(stage.total_ns))});
    std::vector<const FlameNode*> callees;
    for (const FlameNode& child : node.children) {
      if (scale * child.total_ns >= least_ns) callees.push_back(&child);
    }
    std::ranges::stable_sort(callees, std::greater(), &FlameNode::total_ns);
    for (const FlameNode* callee : callees) add(past_wrappers(*callee), depth + 1, scale);
  }
};

}  // namespace

std::string note_on_stack_samples(const Profile& profile, int64_t samples) {
  const auto count = static_cast<double>(samples);
  // The 95% interval of a share of one half, which is the widest.
  return fmt::format(
      "From {} samples of {}, so a share may be off by {:.1f} points.{}", format_count(count),
      profile.catalog.run.has_dense_stacks ? "all threads" : "the threads that start graphs",
      std::min(98 / std::sqrt(count), 100.0),
      profile.catalog.run.has_dense_stacks ? "" : " `run --stacks` takes many more, and adds source lines.");
}

CallTrees call_trees_of(const Profile& profile) {
  std::map<std::pair<uint32_t, std::string>, std::vector<SampledPath>> of_place;
  for (const SampleTotal& total : profile.samples) {
    if (total.cpu_ns() == 0 || !total.activity) continue;
    of_place[{total.stage, place_of(profile, total)}].push_back(
        {call_path(profile.catalog, total.frame, total.activity == Activity::kHostSplit), &total});
  }
  CallTrees trees;
  for (auto& [key, paths] : of_place) {
    if (paths[0].total->activity != Activity::kHostSplit) restore_outer_calls(paths);
    TreeBuilder tree;
    int64_t samples = 0;
    for (const auto& [names, total] : paths) {
      uint32_t frame = TreeBuilder::kRoot;
      for (const std::string& name : names) frame = tree.child(frame, name);
      tree.add(frame, total->cpu_ns());
      samples += total->samples;
    }
    if (samples >= kFewestSamplesOfTree) trees[key] = tree.build();
  }
  return trees;
}

Table op_functions_table(const Profile& profile) {
  using Op = std::pair<uint32_t, std::string>;  // with its stage
  std::map<Op, double> cpu_ns_of_op;
  std::map<std::pair<Op, std::string>, std::pair<double, int64_t>> sums;  // by function: CPU time and samples
  for (const SampleTotal& total : profile.samples) {
    if (total.op.empty() || total.cpu_ns() == 0) continue;
    cpu_ns_of_op[{total.stage, total.op}] += total.cpu_ns();
    auto& [cpu_ns, samples] =
        sums[{{total.stage, total.op}, function_name(profile.catalog, profile.catalog.frames[total.frame])}];
    cpu_ns += total.cpu_ns();
    samples += total.samples;
  }
  std::map<Op, double> ns_of_op;
  for (const OpTotal& total : profile.totals) {
    if (!total.on_device && !sums.empty())
      ns_of_op[{total.stage, op_name(profile.catalog, profile.group_of(total))}] += total.total_ns;
  }
  std::map<std::pair<Op, std::string>, double> wall_ns;
  for (const auto& [key, sum] : sums) wall_ns[key] = ns_of_op[key.first] * sum.first / cpu_ns_of_op[key.first];

  Table table{"functions", "Functions within ops", {}, {}, {}, 10};
  table.columns = Columns{{"op", "op"}} + stage_columns(profile) +
                  Columns{{"name", "function"},
                          {"kernel_family", "kernel", Unit::kText, 2},
                          {"total_ns", "total", Unit::kTime},
                          {"op_share", "share of the op", Unit::kShare},
                          {"samples", "samples", Unit::kCount, 1}};
  for (const auto* entry : largest_first(wall_ns, std::identity())) {
    const auto& [op, function] = entry->first;
    const auto& [cpu_ns, samples] = sums[entry->first];
    table.rows.push_back(Cells{op.second} + stage_cells(profile, profile.stages[op.first]) +
                         Cells{function, text_or_unknown(std::string(kernel_family_of(function))), whole(entry->second),
                               ratio(cpu_ns, cpu_ns_of_op[op]), samples});
  }
  return table;
}

Table host_calls_table(const Profile& profile) {
  constexpr double kLeastShareOfGaps = 0.03;
  Table table{"host_calls", "The host's calls between graphs", {}, {}, {}, 40};
  table.columns = Columns{{"label", "function"},
                          {"name", "", Unit::kText, Column::kDataOnly},
                          {"depth", "", Unit::kCount, Column::kDataOnly}} +
                  stage_columns(profile) +
                  Columns{{"total_ns", "with callees", Unit::kTime},
                          {"self_ns", "own time", Unit::kTime, 2},
                          {"share", "share of the phase", Unit::kShare, 1}};
  const CallTrees trees = call_trees_of(profile);
  for (uint32_t index = 0; index < profile.stages.size(); ++index) {
    const Stage& stage = profile.stages[index];
    std::array gaps = {Activity::kSampling, Activity::kInCall, Activity::kBetween};
    std::ranges::stable_sort(gaps, std::greater(), [&](Activity activity) { return stage.budget[activity]; });
    double gaps_ns = 0;
    for (const Activity activity : gaps) gaps_ns += static_cast<double>(stage.budget[activity]);
    for (const Activity activity : gaps) {
      const auto tree = trees.find({index, name_of_place(activity, stage.phase)});
      if (tree == trees.end() || stage.budget[activity] == 0 || !profile.counts_in_rows(stage)) continue;
      const auto place_ns = static_cast<double>(stage.budget[activity]);
      const double scale = std::min(place_ns / tree->second.total_ns, 1.0);
      FlameNode place{tree->first.second, place_ns / scale, 0, tree->second.children};
      place.children.push_back(
          {kAsleepOrUnsampled, place.total_ns - tree->second.total_ns, place.total_ns - tree->second.total_ns, {}});
      CallListing{profile, stage, kLeastShareOfGaps * gaps_ns, table}.add(place, 0, scale);
    }
  }
  return table;
}

Table op_counters_table(const Profile& profile) {
  using model::Counted;
  using Counts = decltype(SampleTotal().counts);
  std::map<std::tuple<uint32_t, std::string, std::string>, Counts> sums;  // by stage, op or other place, and weight
  Counts all{};
  for (const SampleTotal& total : profile.samples) {
    if (!profile.counts_in_rows(profile.stages[total.stage])) continue;
    for (Counts* sum : {&sums[{total.stage, place_of(profile, total), total.weight}], &all})
      std::ranges::transform(*sum, total.counts, sum->begin(), std::plus());
  }
  Table table{"op_counters", "Counters by op", {}, {}, {}, 10};
  table.columns = Columns{{"name", "op"}, {"weight", "weight", Unit::kText, 1}} + stage_columns(profile) +
                  Columns{{"cpu_ns", "CPU time", Unit::kTime},
                          {"cycles", "cycles", Unit::kCount, 3},
                          {"instructions", "instructions", Unit::kCount, 4},
                          {"instructions_per_cycle", "per cycle", Unit::kNumber},
                          {"cache_misses", "cache misses", Unit::kCount},
                          {"page_faults", "page faults", Unit::kCount, 2}};
  std::erase_if(sums, [](const auto& entry) {
    return std::all_of(entry.second.begin() + 1, entry.second.end(), [](double count) { return count == 0; });
  });
  if (sums.empty()) return table;
  for (const auto* entry : largest_first(sums, [](const Counts& counts) { return counts[0]; })) {
    const auto& [stage, place, weight] = entry->first;
    const auto count = [&](Counted counted) { return entry->second[static_cast<size_t>(counted)]; };
    const auto cell = [&](Counted counted) {
      return all[static_cast<size_t>(counted)] > 0 ? whole(count(counted)) : Cell();
    };
    table.rows.push_back(Cells{place, text_or_unknown(weight)} + stage_cells(profile, profile.stages[stage]) +
                         Cells{cell(Counted::kCpuNs), cell(Counted::kCycles), cell(Counted::kInstructions),
                               count(Counted::kInstructions) > 0
                                   ? ratio(count(Counted::kInstructions), count(Counted::kCycles))
                                   : Cell(),
                               cell(Counted::kCacheMisses), cell(Counted::kPageFaults)});
  }
  table.notes.emplace_back("Each counter is sampled by itself, so an op with little CPU time has only rough counts.");
  return table;
}

}  // namespace opscope::analyze
