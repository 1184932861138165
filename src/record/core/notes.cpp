#include "record/core/notes.h"

#include <new>
#include <string>

#include "record/core/session.h"

namespace opscope::record {
namespace {

struct KeptNote {
  std::string id;
  std::string text;
  uint64_t written_in = UINT64_MAX;
};
std::array<std::atomic<KeptNote*>, 32> notes{};

}  // namespace

void note(std::string_view id, std::string_view text) {
  KeptNote* mine = nullptr;
  for (auto& slot : notes) {
    KeptNote* seen = slot.load(std::memory_order_acquire);
    if (!seen) {
      if (!mine) mine = new (std::nothrow) KeptNote{std::string(id), std::string(text)};
      if (slot.compare_exchange_strong(seen, mine)) return static_cast<void>(begin_activity(false));
    }
    if (seen->id == id) break;
  }
  delete mine;
}

bool has_notes() { return notes[0].load() != nullptr; }

void write_notes(Lane& lane) {
  const uint64_t segment = uint64_t{fork_generation()} << 32 | lane.segment;
  for (const auto& slot : notes) {
    KeptNote* kept = slot.load(std::memory_order_acquire);
    if (kept && kept->written_in != segment && lane.events.add(capture::Note{kept->id, kept->text}))
      kept->written_in = segment;
  }
}

}  // namespace opscope::record
