#include "library/earlier_totals.h"

#include "analyze/summing/make_profile.h"
#include "analyze/tables/earlier_totals.h"
#include "capture/chunk_records.h"
#include "read/reader.h"

namespace opscope::library {

void add_earlier_totals(capture::Bytes capture, capture::ChunkBuilder& chunk) {
  const analyze::Profile profile = analyze::make_profile(read::open_bytes(capture), {}, {.all_requests = true});
  for (const model::EarlierTotal& it : analyze::totals_to_keep(profile))
    chunk.add(capture::EarlierTotal{it.kind, it.name, it.backend, it.count, it.tokens, it.total_ns});
}

}  // namespace opscope::library
