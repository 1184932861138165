// Where a declared runtime's time went.
#include <algorithm>

#include "analyze/declared/tables.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

constexpr size_t kRanked = 10;

Cell mean_ns(double total_ns, int64_t calls) {
  return calls > 0 ? whole(total_ns / static_cast<double>(calls)) : Cell();
}

Cells head_cells(const std::string& name, const std::string& dtype, const Calls& calls) {
  return {name, text_or_unknown(dtype), calls.count, whole(calls.total_ns), mean_ns(calls.total_ns, calls.count)};
}

Columns head_columns(const std::string& name_header, Unit mean_unit) {
  return {{"name", name_header},
          {"dtype", "dtype"},
          {"calls", "calls", Unit::kCount},
          {"total_ns", "total ms", Unit::kMilliseconds},
          {"mean_ns", mean_unit == Unit::kMilliseconds ? "avg ms" : "avg µs", mean_unit}};
}

}  // namespace

Table work_summary_table(const DeclaredSums& sums) {
  Table table{"work",
              "Summary",
              {{"id", "", Unit::kText, Column::kDataOnly}, {"name", "figure"}, {"total_ns", "ms", Unit::kMilliseconds}},
              {},
              {}};
  const model::Declared& declared = sums.trace.declared;
  const auto add = [&](const char* id, const char* name, auto ns) { table.rows.push_back({id, name, whole(ns)}); };
  add("capture_span", "capture span", sums.profile.filter.clipped_ns(declared.first_ns, declared.last_ns));
  if (!sums.kernels.empty()) {
    add("kernel_span", "first-to-last kernel span", sums.kernel_span_ns);
    add("kernel_work", "kernel work (sum of kernel calls)", sums.kernel_ns);
    add("compile_in_kernels", "kernel work that was compilation", sums.compile_in_kernels_ns);
    add("net_kernel_work", "kernel work without compilation", sums.kernel_ns - sums.compile_in_kernels_ns);
  }
  if (std::ranges::any_of(sums.scopes, &ScopeSum::is_library)) {
    add("library_work", "library work (inclusive, overlaps)", sums.library_ns);
    add("library_self", "library work (self)", sums.library_self_ns);
  }
  if (std::ranges::any_of(sums.scopes, &ScopeSum::is_jit)) add("jit_work", "JIT compile work", sums.compile_ns);
  return table;
}

Table marked_phases_table(const DeclaredSums& sums) {
  const Profile& profile = sums.profile;
  Table table{"marked_phases", "Phases that the program marked", {}, {}, {}, kRanked};
  table.columns = {{"name", "phase"},
                   {"calls", "calls", Unit::kCount},
                   {"total_ns", "time", Unit::kTime},
                   {"share", "share", Unit::kShareBar, 1},
                   {"graphs", "graphs", Unit::kCount, 2},
                   {"op_ns", "in ops", Unit::kTime}};
  std::map<Phase, std::pair<int64_t, double>> graphs_and_op_ns;
  for (size_t step = 0; step < profile.timeline.steps.size(); ++step) {
    const Step& its = profile.timeline.steps[step];
    if (its.marked && profile.stage_of_step[step] != model::kNone) graphs_and_op_ns[*its.marked].first += its.graphs;
  }
  profile.for_each_op([&](uint32_t /*total*/, const model::Span& op, Weight weight, const model::Split& split) {
    if (const auto marked = profile.timeline.steps[profile.timeline.step_of[split.span]].marked)
      graphs_and_op_ns[*marked].second += weight.time * static_cast<double>(op.duration_ns);
  });
  for (const ScopeSum& sum : sums.scopes) {
    if (sum.kind != model::ScopeKind::kPhase) continue;
    const auto [graphs, op_ns] = graphs_and_op_ns[phase_named(sum.name)];
    // The kernels within a phase that has no graph of its own count towards another.
    const bool is_known = graphs > 0 || sum.self_ns == sum.all.total_ns;
    table.rows.push_back({sum.name, sum.all.count, whole(sum.all.total_ns),
                          ratio(sum.all.total_ns, static_cast<double>(sums.trace.run.wall_ns)), graphs,
                          is_known ? whole(op_ns) : Cell()});
    if (!is_known && !sums.kernels.empty())
      table.notes = {"A graph and its ops belong only to the innermost phase that was open when it began."};
  }
  return table;
}

Table kernel_calls_table(const DeclaredSums& sums) {
  Table table{"kernels", "Kernel execution", {}, {}, {}, kRanked};
  const bool on_devices = std::ranges::any_of(sums.kernels, [](const KernelSum& sum) { return sum.backend != "CPU"; });
  table.columns = head_columns("kernel", Unit::kMilliseconds) +
                  Columns{{"compile_ns", "compile ms", Unit::kMilliseconds, 2},
                          {"net_ns", "net ms", Unit::kMilliseconds, 1},
                          {"self_ns", "self ms", Unit::kMilliseconds, 6},
                          {"cold_calls", "cold", Unit::kCount, 5},
                          {"cold_mean_ns", "cold avg", Unit::kMilliseconds, 4},
                          {"warm_calls", "", Unit::kCount, Column::kDataOnly},
                          {"warm_mean_ns", "warm avg", Unit::kMilliseconds, 3},
                          {"backend", "backend", Unit::kText, on_devices ? 1 : Column::kDataOnly}};
  for (const KernelSum& sum : sums.kernels) {
    const int64_t cold_calls = sum.all.count - sum.warm.count;
    table.rows.push_back(head_cells(sum.name, sum.dtype, sum.all) +
                         Cells{whole(sum.compile_ns), whole(sum.net_ns()), whole(sum.self_ns), cold_calls,
                               mean_ns(sum.all.total_ns - sum.warm.total_ns, cold_calls), sum.warm.count,
                               mean_ns(sum.warm.total_ns, sum.warm.count), sum.backend});
  }
  table.notes = {"Net time is without compilation. A cold call is a kernel's first, or one that compiled."};
  return table;
}

Table library_tasks_table(const DeclaredSums& sums) {
  Table table{"tasks", "Library tasks", {}, {}, {}, kRanked / 2};
  table.columns = head_columns("task", Unit::kMicroseconds) +
                  Columns{{"bytes", "bytes", Unit::kCount, 2}, {"self_ns", "self ms", Unit::kMilliseconds, 1}};
  for (const ScopeSum& sum : sums.scopes) {
    if (sum.is_library())
      table.rows.push_back(head_cells(sum.name, sum.dtype, sum.all) + Cells{whole(sum.all.bytes), whole(sum.self_ns)});
  }
  table.notes = {"Total time is inclusive. Self time leaves out the tasks, kernels and JIT work within."};
  return table;
}

Table counters_table(const DeclaredSums& sums) {
  Table table{"counters", "Counters", {}, {}, {}, kRanked};
  const bool several = sums.trace.run.processes.size() > 1;
  table.columns = {{"name", "counter"},
                   {"pid", "pid", Unit::kText, several ? 1 : Column::kDataOnly},
                   {"samples", "samples", Unit::kCount, 2},
                   {"min", "min", Unit::kNumber, 1},
                   {"mean", "mean", Unit::kNumber, 3},
                   {"max", "max", Unit::kNumber},
                   {"last", "last", Unit::kNumber}};
  for (const model::Counter& counter : sums.trace.declared.counters) {
    std::vector<double> values;
    for (const model::CounterSample& sample : counter.samples) {
      if (sums.profile.filter.admits_time(sample.time_ns)) values.push_back(sample.value);
    }
    if (values.empty()) continue;
    double mean = 0;
    for (const double value : values) mean += value / static_cast<double>(values.size());
    table.rows.push_back({sums.trace.strings[counter.name], whole(sums.trace.run.processes[counter.process].pid),
                          whole(values.size()), std::ranges::min(values), mean, std::ranges::max(values),
                          values.back()});
  }
  return table;
}

Table jit_cache_table(const DeclaredSums& sums) {
  Table table{"jit_cache", "JIT cache", {}, {}, {}};
  table.columns = {{"hits", "cache hits", Unit::kCount},
                   {"misses", "cache misses", Unit::kCount},
                   {"hit_rate", "hit rate", Unit::kShare}};
  const int64_t hits = sums.trace.declared.jit_hits;
  const int64_t misses = sums.trace.declared.jit_misses;
  if (hits + misses > 0)
    table.rows.push_back({hits, misses, ratio(static_cast<double>(hits), static_cast<double>(hits + misses))});
  return table;
}

Table jit_table(const DeclaredSums& sums) {
  Table table{"jit", "JIT", {}, {}, {}, kRanked};
  // An event file's sizes are those of LLVM modules.
  const char* size_header = sums.trace.run.source == "opscope" ? "code bytes" : "bitcode bytes";
  table.columns = head_columns("task", Unit::kMilliseconds) +
                  Columns{{"code_bytes", size_header, Unit::kCount}, {"kind", "kind", Unit::kText, 1}};
  for (const ScopeSum& sum : sums.scopes) {
    if (!sum.is_jit()) continue;
    table.rows.push_back(head_cells(sum.name, sum.dtype, sum.all) +
                         Cells{whole(sum.all.bytes), sum.kind == model::ScopeKind::kJitCompile ? "compile" : "lookup"});
  }
  return table;
}

}  // namespace opscope::analyze
