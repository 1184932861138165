#include "analyze/profile/transfers.h"

namespace opscope::analyze {

std::vector<Transfer> transfers_of(const Profile& profile, const Stage& stage) {
  std::vector<Transfer> transfers;
  const auto add = [&](model::StringId source, model::StringId backend, const auto& total, double bytes) {
    auto same = std::ranges::find_if(transfers,
                                     [&](const Transfer& it) { return it.source == source && it.backend == backend; });
    if (same == transfers.end()) same = transfers.insert(same, {source, backend});
    *same = {source,      backend, same->calls + total.calls, same->bytes + bytes, same->total_ns + total.total_ns,
             total.method};
  };
  for (const uint32_t index : stage.totals) {
    const OpTotal& total = profile.totals[index];
    if (total.cost && is_all_reduce(profile.catalog, profile.group_of(total)))
      add({}, profile.group_of(total).backend, total, total.cost->bytes());
  }
  for (const uint32_t index : stage.copies) {
    const CopyTotal& total = profile.copies[index];
    if (total.copy.source != model::StringId::kEmpty) add(total.copy.source, total.copy.backend, total, total.bytes);
  }
  return transfers;
}

}  // namespace opscope::analyze
