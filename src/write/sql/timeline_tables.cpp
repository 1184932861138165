// The database's tables that have a row for each step, span or op. Their ids run on from piece to piece.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analyze/devices/shown_path.h"
#include "analyze/layout/track_list.h"
#include "analyze/naming/frames.h"
#include "analyze/tables/row_set.h"
#include "base/digest.h"
#include "write/export/counters.h"
#include "write/sql/schema.h"

namespace opscope::write {
namespace {

using model::kNone;
using table::Cell;
using table::Cells;
using table::text_or_unknown;
using table::whole;

std::pair<const char*, Cell> kind_and_name(const model::Trace& trace, const model::Span& span) {
  switch (span.kind) {
    case model::SpanKind::kCall: return {"call", {}};
    case model::SpanKind::kGraph: return {"graph", {}};
    case model::SpanKind::kSplit: return {"split", trace.strings[trace.splits[span.split()].backend]};
    case model::SpanKind::kCopy: return {"copy", analyze::copy_name(trace.copies[span.copy()].direction)};
    case model::SpanKind::kWait: return {"wait", trace.name_of(span)};
    default: return {"task", trace.name_of(span)};
  }
}

Cell context_cell(uint32_t number) { return number ? whole(number) : Cell(); }

Cell size_cell(const std::array<uint32_t, 3>& extents) {
  return extents[0] ? Cell(fmt::format("{}", fmt::join(extents, "x"))) : Cell();
}

// Its id is left open.
Cells node_row(const analyze::NamedOps& names, const model::OpGroup& group, const analyze::Phase& phase,
               uint32_t context, const std::optional<analyze::Cost>& cost, model::Method method) {
  const model::Catalog& catalog = names.catalog;
  const analyze::Layer* layer = names.layer_of(group);
  return {{},
          analyze::op_name(catalog, group),
          text_or_unknown(catalog.strings[group.backend]),
          phase.name(),
          context_cell(context),
          text_or_unknown(catalog.strings[catalog.graphs[group.graph].tensors[group.nodes.back()].name]),
          layer ? cell_of(layer->number) : Cell(),
          text_or_unknown(analyze::weight_name(catalog, group)),
          analyze::shape_name(catalog, group),
          text_or_unknown(analyze::kernel_names(catalog, group)),
          cost ? whole(cost->flops) : Cell(),
          cost ? whole(cost->bytes()) : Cell(),
          analyze::method_name(method),
          layer ? Cell(layer->name()) : Cell()};
}

Cells frame_cells(const model::Trace& trace, model::FrameId innermost) {
  std::vector<std::string> names;
  for (model::FrameId id = innermost; id != kNone; id = trace.frames[id].caller)
    names.push_back(analyze::function_name(trace, trace.frames[id]));
  const model::Frame& frame = trace.frames[innermost];
  return {names[0], text_or_unknown(trace.strings[frame.module]), text_or_unknown(trace.strings[frame.source]),
          fmt::format("{}", fmt::join(names.rbegin(), names.rend(), ";"))};
}

uint64_t digest_of(const Cells& row) {
  std::string key;
  for (const Cell& cell : row) {
    if (const auto* text = std::get_if<std::string>(&cell)) key += *text;
    if (const auto* number = std::get_if<int64_t>(&cell)) base::append_bytes(key, *number);
    key += '\0';
  }
  return base::digest_of(key);
}

class TimelineTables {
 public:
  TimelineTables(const ChosenTables& chosen, Database& database)
      : need_ops_(chosen.need_each_op()),
        add_step_(chosen.inserter(database, "steps", 7)),
        add_track_(chosen.inserter(database, "tracks", 4)),
        add_span_(chosen.inserter(database, "spans", 9)),
        add_node_(chosen.inserter(database, "nodes", 14)),
        add_run_(chosen.inserter(database, "runs", 11)),
        add_kernel_(chosen.inserter(database, "kernels", 6)),
        add_copy_(chosen.inserter(database, "copies", 9)),
        add_thread_run_(chosen.inserter(database, "thread_runs", 4)),
        add_sample_(chosen.inserter(database, "samples", 12)),
        add_stretch_(chosen.inserter(database, "critical_path", 4)),
        add_wait_(chosen.inserter(database, "device_waits", 5)) {}

  bool need_ops() const { return need_ops_; }
  // Only its ops tell that a stream has a track.
  bool need_decoded_ops() const { return need_ops() || add_track_; }
  bool need_pieces() const { return need_decoded_ops() || add_step_ || add_span_ || add_copy_; }

  void add(const analyze::WeighedPiece& piece) {
    track_ids_ = tracks_.add(piece.selection.trace);
    add_steps(piece.selection);
    add_spans(piece.selection);
    if (add_sample_) add_samples(piece.selection);
    if (need_ops()) add_ops(piece);
    if (add_copy_) add_copies(piece.selection);
    if (add_stretch_ || add_wait_) add_path(piece.selection);
  }

  void finish(const analyze::Profile& profile) {
    for (size_t id = 0; id < tracks_.all().size() && add_track_; ++id) {
      const analyze::TrackList::Track& track = tracks_.all()[id];
      add_track_({whole(id), track.name, whole(pid_of(profile.catalog, track.process)), int64_t{track.on_device}});
    }
    for (const analyze::OpTotal& total : profile.totals) {
      if (total.tally) add_tally(profile, total);
    }
  }

 private:
  static bool is_in_window(const analyze::Selection& selection, const analyze::Step& step) {
    return step.is_own && selection.filter.window().touches(step.start_ns, step.end_ns);
  }
  Cell step_id_of(const analyze::Selection& selection, model::SpanId span) const {
    return selection.timeline.step_of[span] == kNone ? Cell() : step_ids_[selection.timeline.step_of[span]];
  }

  void add_steps(const analyze::Selection& selection) {
    step_ids_.clear();
    for (const analyze::Step& step : selection.timeline.steps) {
      step_ids_.push_back(is_in_window(selection, step) ? Cell(steps_++) : Cell());
      if (!add_step_ || !is_in_window(selection, step)) continue;
      add_step_({step_ids_.back(), step.phase.name(), context_cell(selection.timeline.number_of(step.context)),
                 cell_of(step.tokens), cell_of(step.depth), step.start_ns, step.duration_ns()});
    }
  }

  // A step that the window cuts has all its spans, so that each has its parent.
  void add_spans(const analyze::Selection& selection) {
    const model::Trace& trace = selection.trace;
    span_ids_.assign(trace.spans.size(), Cell());
    for (uint32_t index = 0; index < trace.spans.size(); ++index) {
      const model::Span& span = trace.spans[index];
      const uint32_t step = selection.timeline.step_of[index];
      if (step == kNone ? !trace.owns(index) || !selection.filter.window().touches(span.start_ns, span.end_ns())
                        : !is_in_window(selection, selection.timeline.steps[step]))
        continue;
      span_ids_[index] = spans_++;
      if (!add_span_) continue;
      const auto [kind, name] = kind_and_name(trace, span);
      add_span_({span_ids_[index], span.parent == kNone ? Cell() : span_ids_[span.parent], kind, name,
                 whole(track_ids_[span.track]), step_id_of(selection, index), span.start_ns, span.duration_ns,
                 analyze::method_name(span.method)});
    }
  }

  int64_t add_new_node(Cells row) {
    row[0] = nodes_;
    if (add_node_) add_node_(row);
    return nodes_++;
  }

  // A node that an earlier piece had keeps its id. `namesakes` counts this piece's that are described alike.
  int64_t id_of_node(Cells row, std::unordered_map<uint64_t, uint64_t>& namesakes) {
    const uint64_t digest = digest_of(row);
    const auto [entry, is_new] = node_ids_.try_emplace(digest + namesakes[digest]++, nodes_);
    if (is_new) add_new_node(std::move(row));
    return entry->second;
  }

  void add_ops(const analyze::WeighedPiece& piece) {
    const analyze::Selection& selection = piece.selection;
    const model::Trace& trace = selection.trace;
    const analyze::NamedOps names(trace);
    analyze::GroupNumbering numbering;
    std::vector<int64_t> nodes;
    std::unordered_map<uint64_t, uint64_t> namesakes;
    selection.for_each_op([&](const model::Span& op, const model::Split& split) {
      const auto describe = [&] {
        const model::OpGroup& group = trace.groups[op.group()];
        const auto& [context, phase] = selection.stages[selection.stage_of(split)];
        return node_row(names, group, phase, selection.timeline.number_of(context),
                        analyze::cost_of(trace, group, selection.occupancy_of(op, split)), op.method);
      };
      int64_t node = 0;
      // Attention costs more with each token, so no two of its calls are the same node.
      if (selection.attends_to_cache(op.group())) {
        node = add_new_node(add_node_ ? describe() : Cells(1));
      } else {
        const uint32_t number = numbering.number_of(op.group(), uint64_t{selection.stage_of(split)} << 32 | op.experts);
        if (number == nodes.size()) nodes.push_back(id_of_node(describe(), namesakes));
        node = nodes[number];
      }
      const int64_t id = earlier_ops_ + trace.ops.id_of(op);
      const model::Weight weight = piece.weight_of(op, split);
      if (add_run_) {
        add_run_({id, node, span_ids_[split.span], whole(track_ids_[op.track]), step_id_of(selection, split.span),
                  op.start_ns, op.duration_ns, op.duration_ns - trace.inner_time_of(op).ops_ns, weight.calls,
                  weight.time * static_cast<double>(op.duration_ns), selection.cold_calls.ns_of(op)});
      }
      const std::span<const model::ThreadTime> times = trace.threads_of(split, op);
      for (size_t thread = 0; add_thread_run_ && thread < times.size(); ++thread)
        add_thread_run_(
            {id, whole(thread), whole(double{times[thread].work_ns}), whole(double{times[thread].wait_ns})});
      if (!add_kernel_) return;
      for (const model::Span& run : trace.kernel_runs_of(op)) {
        const model::Kernel& kernel = trace.kernels[run.kernel()];
        add_kernel_({id, trace.strings[kernel.name], size_cell(kernel.grid), size_cell(kernel.block), run.start_ns,
                     run.duration_ns});
      }
    });
    earlier_ops_ += std::ssize(trace.ops);
  }

  // Before `add_ops` moves the ids on.
  void add_samples(const analyze::Selection& selection) {
    constexpr std::array kCounted = {"cpu_ns", "cycles", "instructions", "cache_misses", "page_faults"};
    const model::Trace& trace = selection.trace;
    analyze::for_each_sample(selection, [&](const model::StackSample& sample, const analyze::SamplePlace& place) {
      const analyze::Phase& phase = selection.timeline.steps[place.step].phase;
      const bool has_run = place.op && selection.admits(*place.op);
      Cells row = {sample.time_ns,
                   whole(sample.thread),
                   step_ids_[place.step],
                   phase.name(),
                   has_run ? Cell(earlier_ops_ + trace.ops.id_of(*place.op)) : Cell(),
                   place.op ? analyze::op_name(trace, trace.groups[place.op->group()])
                            : analyze::name_of_place(place.activity, phase),
                   kCounted[static_cast<size_t>(sample.counted)],
                   sample.weight};
      const Cells frame = sample.frame == kNone ? Cells(4) : frame_cells(trace, sample.frame);
      row.insert(row.end(), frame.begin(), frame.end());
      add_sample_(row);
    });
  }

  void add_copies(const analyze::Selection& selection) {
    const model::Trace& trace = selection.trace;
    for (const model::SpanId index : selection.copy_spans) {
      const model::Span& span = trace.spans[index];
      const model::Copy& copy = trace.copies[span.copy()];
      add_copy_({span_ids_[index], analyze::copy_name(copy.direction), trace.strings[copy.backend],
                 selection.stages[selection.stage_of_span(index)].second.name(),
                 text_or_unknown(trace.strings[copy.tensor]), copy.bytes, whole(1), span.start_ns, span.duration_ns});
    }
  }

  void add_path(const analyze::Selection& selection) {
    const model::Trace& trace = selection.trace;
    const analyze::ShownPath path = analyze::shown_path_of(selection);
    for (const analyze::PathStretch& it : path.stretches) {
      if (add_stretch_) add_stretch_({step_ids_[it.step], it.part.name(trace), it.start_ns, it.duration_ns()});
    }
    for (const auto& [device, waits] : path.waits) {
      for (const analyze::PathStretch& it : waits) {
        if (add_wait_)
          add_wait_({step_ids_[it.step], trace.strings[device], it.part.name(trace), it.start_ns, it.duration_ns()});
      }
    }
  }

  void add_tally(const analyze::Profile& profile, const analyze::OpTotal& total) {
    const model::OpTally& tally = *total.tally;
    const model::OpGroup& group = profile.group_of(total);
    const analyze::Stage& stage = profile.stages[total.stage];
    Cells node = node_row(profile, group, stage.phase, profile.number_of(stage.context),
                          total.cost ? std::optional(total.cost->times(1 / total.calls)) : std::nullopt, total.method);
    const Cell id = add_new_node(node);
    if (tally.is_copy && add_copy_)
      add_copy_({{}, node[1], profile.catalog.strings[group.backend], {}, {}, {}, tally.calls, {}, tally.total_ns});
    if (!add_run_) return;
    if (!tally.is_copy && tally.each_ns.empty())
      add_run_(
          {{}, id, {}, {}, {}, {}, {}, {}, tally.calls > 0 ? Cell(tally.calls) : Cell(), tally.total_ns, whole(0)});
    for (const int64_t ns : tally.each_ns) add_run_({{}, id, {}, {}, {}, {}, ns, ns, whole(1), ns, whole(0)});
  }

  bool need_ops_;
  Database::Inserter add_step_, add_track_, add_span_, add_node_, add_run_, add_kernel_, add_copy_, add_thread_run_,
      add_sample_, add_stretch_, add_wait_;
  analyze::TrackList tracks_;
  std::unordered_map<uint64_t, int64_t> node_ids_;  // by digest
  int64_t steps_ = 0;
  int64_t spans_ = 0;
  int64_t nodes_ = 0;
  int64_t earlier_ops_ = 0;
  // For the current piece. What has no row has an unknown cell.
  std::vector<uint32_t> track_ids_;
  Cells step_ids_;
  Cells span_ids_;
};

}  // namespace

void fill_timeline_tables(const Exported& exported, const ChosenTables& chosen, Database& database) {
  TimelineTables tables(chosen, database);
  if (!tables.need_pieces()) return;
  const analyze::Decoding decoding =
      tables.need_decoded_ops() ? analyze::Decoding::kSpansAndOps : analyze::Decoding::kSpans;
  exported.run.revisit(
      exported.profile, [&](size_t /*number*/) { return decoding; },
      [&](const analyze::WeighedPiece& piece) { tables.add(piece); });
  tables.finish(exported.profile);
}

}  // namespace opscope::write
