#include "analyze/flame.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyze/declared/sums.h"
#include "analyze/names.h"
#include "analyze/tables/remainders.h"

namespace opscope::analyze {
namespace {

using model::kNone;

// Deeper frames count as their ancestor's own time.
constexpr uint32_t kMaxDepth = 128;

class TreeBuilder {
 public:
  static constexpr uint32_t kRoot = 0;

  uint32_t child(uint32_t parent, std::string_view name) {
    if (frames_[parent].depth == kMaxDepth) return parent;
    const auto [entry, is_new] = known_.try_emplace({parent, names_.intern(name)}, frames_.size());
    if (is_new) {
      frames_[parent].children.push_back(entry->second);
      frames_.push_back({entry->first.second, frames_[parent].depth + 1, 0, {}});
    }
    return entry->second;
  }
  void add(uint32_t frame, double self_ns) { frames_[frame].self_ns += self_ns; }

  FlameNode build(uint32_t index = kRoot) const {
    const Frame& frame = frames_[index];
    FlameNode node{names_[frame.name], frame.self_ns, frame.self_ns, {}};
    for (const uint32_t below : frame.children) {
      FlameNode built = build(below);
      node.total_ns += built.total_ns;
      if (built.total_ns > 0) node.children.push_back(std::move(built));
    }
    return node;
  }

 private:
  struct Frame {
    model::StringId name{};
    uint32_t depth = 0;
    double self_ns = 0;
    std::vector<uint32_t> children;
  };
  model::Strings names_;
  std::vector<Frame> frames_ = {Frame{names_.intern("all"), 0, 0, {}}};
  std::map<std::pair<uint32_t, model::StringId>, uint32_t> known_;
};

void add_ops(const Profile& profile, TreeBuilder& tree) {
  const model::Trace& trace = profile.trace;
  std::vector<uint32_t> frame_of_stage;
  for (const Stage& stage : profile.stages)
    frame_of_stage.push_back(tree.child(TreeBuilder::kRoot, profile.stage_name(stage)));
  for (const OpTotal& total : profile.totals) {
    const model::OpGroup& group = profile.group_of(total);
    const std::optional<int> layer = profile.layer_of(group);
    const uint32_t stage = frame_of_stage[total.stage];
    const uint32_t op =
        tree.child(layer ? tree.child(stage, fmt::format("layer {}", *layer)) : stage, op_name(trace, group));
    tree.add(op, total.total_ns - total.compile_ns);
    if (total.compile_ns > 0) tree.add(tree.child(op, "(compiling)"), total.compile_ns);
  }
  for (const uint32_t index : profile.copy_spans) {
    const model::Span& span = trace.spans[index];
    tree.add(tree.child(frame_of_stage[profile.stage_of_span(index)], copy_name(trace.copies[span.subject].direction)),
             static_cast<double>(span.duration_ns));
  }
  for (size_t stage = 0; stage < profile.stages.size() && !profile.filter.picks_rows(); ++stage) {
    if (!profile.counts_in_rows(profile.stages[stage])) continue;
    for (const Remainder& remainder : remainders_of(profile, profile.stages[stage]))
      tree.add(tree.child(frame_of_stage[stage], remainder.name), remainder.ns);
  }
}

void add_scopes(const Profile& profile, TreeBuilder& tree) {
  const model::Trace& trace = profile.trace;
  const model::Declared& declared = trace.declared;
  const std::vector<bool> admitted = admitted_scopes(profile);
  std::vector<uint32_t> frame_of_span(trace.spans.size());
  size_t next_scope = 0;
  for (uint32_t index = 0; index < trace.spans.size(); ++index) {
    const model::Span& span = trace.spans[index];
    const model::Track& track = trace.tracks[span.track];
    uint32_t& frame = frame_of_span[index];
    frame = span.parent == kNone ? TreeBuilder::kRoot : frame_of_span[span.parent];
    if (track.on_device && span.kind != model::SpanKind::kGraph) frame = tree.child(frame, trace.strings[track.name]);
    if (span.kind == model::SpanKind::kSplit) {
      const model::KernelCall& call = declared.kernel_calls[span.subject];
      frame =
          tree.child(frame, kernel_names(trace, trace.groups[trace.ops[trace.splits[call.split].first_op].subject]));
      if (profile.total_of(call) != kNone) tree.add(frame, static_cast<double>(call.self_ns));
    } else if (next_scope < declared.scopes.size() && declared.scopes[next_scope].span == index) {
      const model::Scope& scope = declared.scopes[next_scope];
      frame = tree.child(frame, span.kind == model::SpanKind::kTask ? trace.name_of(span) : trace.strings[scope.name]);
      if (admitted[next_scope++]) tree.add(frame, static_cast<double>(scope.self_ns));
    }
  }
}

void add_nested_ops(const Profile& profile, TreeBuilder& tree) {
  const model::Trace& trace = profile.trace;
  std::vector<std::string> names;
  for (const OpTotal& total : profile.totals) names.push_back(op_name(trace, profile.group_of(total)));
  std::vector<std::pair<const model::Span*, uint32_t>> open;
  profile.for_each_op([&](uint32_t total, const model::Span& op, Weight /*weight*/, const model::Split& split) {
    const auto encloses = [&](const model::Span& outer) {
      return !split.on_device && outer.track == op.track && outer.start_ns <= op.start_ns &&
             op.start_ns < outer.end_ns() && op.end_ns() <= outer.end_ns();
    };
    while (!open.empty() && !encloses(*open.back().first)) open.pop_back();
    const uint32_t above =
        open.empty() ? tree.child(TreeBuilder::kRoot, trace.strings[trace.tracks[op.track].name]) : open.back().second;
    const uint32_t frame = open.emplace_back(&op, tree.child(above, names[total])).second;
    tree.add(frame, static_cast<double>(op.duration_ns -
                                        trace.imported.nested_ns[static_cast<size_t>(&op - trace.ops.data())]));
  });
}

void add_imported(const Profile& profile, TreeBuilder& tree) {
  const model::Imported& imported = profile.trace.imported;
  for (const model::Stack& stack : imported.stacks) {
    uint32_t frame = TreeBuilder::kRoot;
    for (const model::StringId name : stack.frames) frame = tree.child(frame, profile.trace.strings[name]);
    tree.add(frame, stack.weight * imported.ns_per_weight.value_or(1));
  }
  // A log's ops ran within its stages, and it does not say in which.
  if (!profile.stages.empty()) return (imported.nested_ns.empty() ? add_ops : add_nested_ops)(profile, tree);
  std::vector<int64_t> self_ns;
  std::vector<uint32_t> frames;
  for (const model::LoggedStage& stage : imported.stages) {
    frames.push_back(tree.child(stage.parent == kNone ? TreeBuilder::kRoot : frames[stage.parent], stage.name));
    self_ns.push_back(stage.total_ns);
    if (stage.parent != kNone) self_ns[stage.parent] -= stage.total_ns;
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
  TreeBuilder tree;
  (profile.trace.imported ? add_imported : is_declared_only(profile.trace) ? add_scopes : add_ops)(profile, tree);
  return tree.build();
}

Table stacks_table(const FlameNode& root) {
  Table table{"flame", "Heaviest stacks", {}, {}, {}, 10};
  table.columns = {{"stack", "stack"}, {"self_ns", "self", Unit::kTime}, {"share", "share", Unit::kShareBar, 1}};
  std::vector<std::pair<double, std::string>> stacks;
  list_stacks(root, "", stacks);
  std::sort(stacks.begin(), stacks.end(), std::greater());
  for (const auto& [self_ns, stack] : stacks)
    table.rows.push_back({stack, whole(self_ns), ratio(self_ns, root.total_ns)});
  return table;
}

Table flame_table(const Profile& profile) { return stacks_table(flame_tree(profile)); }

}  // namespace opscope::analyze
