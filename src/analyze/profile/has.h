// The questions by which a table or a finding states what data it needs.
#pragma once

#include "analyze/profile/profile.h"

namespace opscope::analyze::has {

inline bool anything(const Profile& /*profile*/) { return true; }
// A runtime has told of its own kernels, scopes or memory.
inline bool runtime_events(const Profile& profile) { return profile.catalog.events.count > 0; }
// And that is all that is known of it, so that the tables about ggml have nothing to say.
inline bool only_runtime_events(const Profile& profile) {
  return runtime_events(profile) && profile.survey.kernel_calls == profile.survey.splits;
}
inline bool graphs(const Profile& profile) { return !only_runtime_events(profile); }
inline bool all_time_of_graphs(const Profile& profile) {
  return graphs(profile) && profile.catalog.run.covers_all_time;
}
inline bool graphs_and_runtime_events(const Profile& profile) { return graphs(profile) && runtime_events(profile); }
inline bool runtime_kernels(const Profile& profile) { return !profile.scopes.kernels.empty(); }
// Batches or graphs, one by one and with the time between them, rather than totals or bare ops.
inline bool steps(const Profile& profile) { return profile.catalog.run.covers_all_time || profile.survey.has_calls; }
inline bool steps_of_graphs(const Profile& profile) { return steps(profile) && graphs(profile); }
inline bool phase_totals(const Profile& profile) { return !profile.catalog.phase_totals.empty(); }
// A framework's trace that marks each step or run of the model, and so has their total too.
inline bool stated_runs(const Profile& profile) {
  return std::ranges::any_of(profile.catalog.phase_totals, &model::PhaseTotal::is_of_graphs);
}
inline bool no_stated_runs(const Profile& profile) { return !stated_runs(profile); }
inline bool phases_of_steps(const Profile& profile) { return steps_of_graphs(profile) && !phase_totals(profile); }
inline bool requests(const Profile& profile) { return profile.requests.count > 0; }
// Rather than one person at a terminal.
inline bool clients(const Profile& profile) {
  return profile.logged_requests.count > 1 || std::ranges::any_of(profile.requests.totals, [&](const auto& entry) {
           return entry.second.shares_batches || profile.catalog.run.processes[entry.second.process].is_server();
         });
}
inline bool several_devices(const Profile& profile) {
  return !profile.filter.picks_rows() &&
         std::ranges::any_of(profile.stages, [](const Stage& stage) { return stage.devices.size() > 1; });
}
inline bool one_device_at_most(const Profile& profile) { return !several_devices(profile); }
inline bool clients_or_several_devices(const Profile& profile) { return clients(profile) || several_devices(profile); }
inline bool earlier_totals(const Profile& profile) { return !profile.catalog.run.earlier_totals.empty(); }
inline bool sensors(const Profile& profile) { return !profile.sensors.empty(); }
inline bool samples(const Profile& profile) { return !profile.samples.empty(); }
inline bool server_logs(const Profile& profile) { return !profile.catalog.server_logs.empty(); }
inline bool draft_totals(const Profile& profile) { return !profile.catalog.draft_totals.empty(); }
inline bool ops(const Profile& profile) { return profile.survey.has_ops || !profile.catalog.tallies.empty(); }

}  // namespace opscope::analyze::has
