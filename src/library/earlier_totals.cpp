#include "library/earlier_totals.h"

#include "analyze/summing/make_profile.h"
#include "analyze/tables/earlier_totals.h"
#include "capture/chunk_records.h"
#include "read/reader.h"

namespace opscope::library {

void add_earlier_totals(capture::Bytes before, capture::Bytes after, capture::ChunkBuilder& chunk) {
  const auto totals_in = [](capture::Bytes capture) {
    return analyze::totals_of(analyze::make_profile(read::open_bytes(capture), {}, {.all_requests = true}));
  };
  for (const model::EarlierTotal& it : analyze::difference(totals_in(before), totals_in(after)))
    chunk.add(capture::EarlierTotal{it.kind, it.name, it.backend, it.count, it.tokens, it.total_ns});
}

}  // namespace opscope::library
