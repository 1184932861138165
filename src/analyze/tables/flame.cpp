#include "analyze/tables/flame.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyze/naming/names.h"
#include "analyze/tables/functions.h"
#include "analyze/tables/remainders.h"
#include "analyze/tables/row_set.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

using model::kNone;

// Gives a frame its time, and under it the calls, whose times are multiplied by `scale`.
void add_with_calls(const FlameNode& calls, double scale, double ns, uint32_t frame, double least_ns,
                    TreeBuilder& tree) {
  for (const FlameNode& callee : calls.children) {
    if (callee.total_ns < least_ns) continue;
    add_with_calls(callee, scale, scale * callee.total_ns, tree.child(frame, callee.name), least_ns, tree);
    ns -= scale * callee.total_ns;
  }
  // Rounding must not leave a stack that weighs next to nothing.
  if (ns > 1e-3) tree.add(frame, ns);
}

// An op's samples are too few to tell its layers apart, so each layer's calls are divided as those of all together.
// Outside ops, what the samples' CPU time does not cover stays the place's own.
void add_place(const CallTrees& trees, uint32_t stage, const std::string& name, double ns, bool is_op, uint32_t frame,
               TreeBuilder& tree) {
  constexpr double kLeastShare = 0.01;
  const auto found = trees.find({stage, name});
  if (found == trees.end() || ns <= 0) return tree.add(frame, ns);
  const FlameNode& calls = found->second;
  const double scale = ns / calls.total_ns;
  add_with_calls(calls, is_op ? scale : std::min(scale, 1.0), ns, frame, kLeastShare * calls.total_ns, tree);
}

void add_ops(const Profile& profile, TreeBuilder& tree) {
  const model::Catalog& catalog = profile.catalog;
  const CallTrees trees = call_trees_of(profile);
  std::vector<uint32_t> frame_of_stage;
  for (const Stage& stage : profile.stages)
    frame_of_stage.push_back(tree.child(TreeBuilder::kRoot, profile.stage_name(stage)));
  for (const OpTotal& total : profile.totals) {
    const model::OpGroup& group = profile.group_of(total);
    const Layer* layer = profile.layer_of(group);
    const uint32_t stage = frame_of_stage[total.stage];
    const std::string name = op_name(catalog, group);
    const uint32_t op = tree.child(layer ? tree.child(stage, layer->title()) : stage, name);
    add_place(trees, total.on_device ? kNone : total.stage, name, total.total_ns - total.compile_ns, true, op, tree);
    if (total.compile_ns > 0) tree.add(tree.child(op, "(compiling)"), total.compile_ns);
  }
  for (const CopyTotal& total : profile.copies)
    tree.add(tree.child(frame_of_stage[total.stage], copy_name(total.copy.direction)), total.total_ns);
  for (uint32_t stage = 0; stage < profile.stages.size() && !profile.filter.picks_rows(); ++stage) {
    if (!profile.counts_in_rows(profile.stages[stage])) continue;
    for (const Remainder& remainder : remainders_of(profile, profile.stages[stage]))
      add_place(trees, stage, remainder.name, remainder.ns, false, tree.child(frame_of_stage[stage], remainder.name),
                tree);
  }
}

void add_stated_stacks(const model::Catalog& catalog, TreeBuilder& tree) {
  for (const model::Stack& stack : catalog.stacks) {
    uint32_t frame = TreeBuilder::kRoot;
    for (const model::StringId name : stack.frames) frame = tree.child(frame, catalog.strings[name]);
    tree.add(frame, stack.weight * catalog.ns_per_weight.value_or(1));
  }
}

void add_phase_totals(const model::Catalog& catalog, TreeBuilder& tree) {
  std::vector<int64_t> self_ns;
  std::vector<uint32_t> frames;
  for (const model::PhaseTotal& phase : catalog.phase_totals) {
    frames.push_back(tree.child(phase.parent == kNone ? TreeBuilder::kRoot : frames[phase.parent], phase.name));
    self_ns.push_back(phase.total_ns);
    if (phase.parent != kNone) self_ns[phase.parent] -= phase.total_ns;
  }
  for (size_t i = 0; i < frames.size(); ++i) tree.add(frames[i], static_cast<double>(std::max<int64_t>(self_ns[i], 0)));
}

void list_stacks(const FlameNode& node, const std::string& above, std::vector<std::pair<double, std::string>>& stacks) {
  for (const FlameNode& child : node.children) {
    std::string name = child.name;
    std::ranges::replace(name, ';', ':');
    if (child.self_ns > 0) stacks.emplace_back(child.self_ns, above + name);
    list_stacks(child, above + name + ";", stacks);
  }
}

}  // namespace

FlameNode flame_tree(const Profile& profile) {
  if (profile.nested_stacks) return *profile.nested_stacks;
  TreeBuilder tree;
  add_stated_stacks(profile.catalog, tree);
  add_ops(profile, tree);
  // A log's ops ran within its phases, and it does not say in which. So the tree has either the one or the other.
  if (profile.stages.empty()) add_phase_totals(profile.catalog, tree);
  return tree.build();
}

Table stacks_table(const FlameNode& root) {
  Table table{"flame", "Heaviest stacks", {}, {}, {}, 10};
  table.columns = {{"stack", "stack"}, {"self_ns", "time", Unit::kTime}, share_column(root.total_ns, 1)};
  std::vector<std::pair<double, std::string>> stacks;
  list_stacks(root, "", stacks);
  std::sort(stacks.begin(), stacks.end(), std::greater());
  for (const auto& [self_ns, stack] : stacks)
    table.rows.push_back({stack, whole(self_ns), ratio(self_ns, root.total_ns)});
  return table;
}

Table flame_table(const Profile& profile) { return stacks_table(flame_tree(profile)); }

}  // namespace opscope::analyze
