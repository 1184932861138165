#include "library/open.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>

#include "base/error.h"
#include "library/rpc_servers.h"
#include "write/shareable.h"

namespace opscope::library {
namespace {

void count_times_from_start(FilteredRun& run) {
  analyze::Filter& filter = run.filter;
  if (filter.from_ns >= 0 && filter.until_ns >= 0) return;
  const int64_t wall_ns = run.source.wall_ns();
  for (int64_t* ns : {&filter.from_ns, &filter.until_ns}) {
    if (*ns < 0) *ns = std::max<int64_t>(wall_ns + *ns, 0);
  }
  if (filter.from_ns >= filter.until_ns) {
    throw base::usage_error(fmt::format("{} lasts {}, so --from and --until leave nothing of it", run.name,
                                        table::format_time(static_cast<double>(wall_ns))));
  }
}

}  // namespace

FilteredRun open(const std::string& path, const OpenOptions& options) {
  FilteredRun run{path, read::open_file(path, options.reading), options.filter};
  run.source.amend([roofs = options.roofs, ns_per_weight = options.ns_per_weight](model::Trace& piece) {
    std::ranges::copy(roofs, std::back_inserter(piece.run.roofs));
    piece.run.given_roofs = roofs.size();
    if (ns_per_weight) piece.ns_per_weight = ns_per_weight;
  });
  for (const std::string& server : options.rpc_servers)
    join_rpc_server(run, {server, read::open_file(server, options.reading)});
  count_times_from_start(run);
  return run;
}

void add_measured_roofs(FilteredRun& run, const std::vector<model::Roof>& roofs) {
  run.source.amend([roofs](model::Trace& piece) {
    std::vector<model::Roof>& all = piece.run.roofs;
    all.insert(all.end() - static_cast<ptrdiff_t>(piece.run.given_roofs), roofs.begin(), roofs.end());
  });
}

void lend_roofs_to_event_file(FilteredRun& run, const std::vector<model::Roof>& roofs) {
  run.source.amend([roofs](model::Trace& piece) {
    if (piece.events.count == 0 || piece.run.cores > 0 || !piece.run.roofs.empty() || roofs.empty()) return;
    piece.run.roofs = roofs;
    piece.run.add_note(
        "borrowed-roofs",
        "The roofs are this machine's. If the file was written on another, give that one's with --roof.");
  });
}

void make_shareable(FilteredRun& run, const privacy::Identity& identity) {
  run.name = run.name == "-" ? "standard input" : std::filesystem::path(run.name).filename().string();
  run.source.amend([identity](model::Trace& piece) { write::make_shareable(piece, identity); });
}

void check_phases(const FilteredRun& run, const analyze::Profile& profile) {
  constexpr size_t kMostListed = 30;
  std::vector<std::string> known(analyze::kPhaseNames.begin(), analyze::kPhaseNames.end());
  std::ranges::copy(profile.survey.other_phases, std::back_inserter(known));
  for (const model::PhaseTotal& phase : profile.catalog.phase_totals) known.push_back(phase.name);
  for (const analyze::Phase& phase : run.filter.phases) {
    if (std::ranges::count(known, phase.name()) > 0) continue;
    known.resize(std::min(known.size(), kMostListed));
    throw base::usage_error(
        fmt::format("{} has no phase '{}'; --phase takes {}", run.name, phase.name(), fmt::join(known, ", ")));
  }
}

analyze::Profile sum_up(const FilteredRun& run, const analyze::Wanted& wanted) {
  analyze::Profile profile = run.sum_up(wanted);
  check_phases(run, profile);
  for (const uint32_t number : run.filter.contexts) {
    if (number == 0 || number > profile.used_contexts) {
      throw base::usage_error(
          fmt::format("{} has no context {}; the report without --context lists them", run.name, number));
    }
  }
  return profile;
}

}  // namespace opscope::library
