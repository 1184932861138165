#include "record/core/notes.h"

#include <new>
#include <string>

#include "record/core/session.h"

namespace opscope::record {
namespace {

constexpr size_t kMaxTextBytes = 960;

struct KeptNote {
  std::string id;
  std::string text;
  std::atomic<uint32_t> published_in_generation = UINT32_MAX;
};
std::array<std::atomic<KeptNote*>, drain::kMaxNotes> notes{};

}  // namespace

void note(std::string_view id, std::string_view text) {
  KeptNote* mine = nullptr;
  for (auto& slot : notes) {
    KeptNote* seen = slot.load(std::memory_order_acquire);
    if (!seen) {
      if (!mine) mine = new (std::nothrow) KeptNote{std::string(id), std::string(text.substr(0, kMaxTextBytes))};
      if (slot.compare_exchange_strong(seen, mine)) {
        if (drain::ProcessSlot* started = start_recording()) publish_notes(*started);
        return;
      }
    }
    if (seen->id == id) break;
  }
  delete mine;
}

void publish_notes(drain::ProcessSlot& slot) {
  for (size_t i = 0; i < notes.size(); ++i) {
    KeptNote* kept = notes[i].load();
    if (!kept || kept->published_in_generation.exchange(fork_generation()) == fork_generation()) continue;
    auto& [size, bytes] = slot.notes[i];
    capture::Note record{kept->id, kept->text};
    const uint8_t* end = capture::encode_record(record, bytes.data(), bytes.data() + bytes.size());
    if (end) size.store(static_cast<uint32_t>(end - bytes.data()), std::memory_order_release);
  }
}

}  // namespace opscope::record
