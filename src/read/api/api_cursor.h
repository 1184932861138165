// Decodes one lane's stream of API calls, an entry at a time.
#pragma once

#include "capture/api_entries.h"
#include "read/capture/stream/recording.h"

namespace opscope::read {

struct ApiCall {
  capture::Ticks time = 0;
  bool is_end = false;
  capture::api::Kind kind = capture::api::Kind::kTask;
  std::array<std::optional<model::StringId>, capture::api::kNamesPerCall> names;
  // An end's are how many scopes have been begun since its own, and its value.
  std::array<uint64_t, capture::api::kValuesPerCall> values{};
};

class ApiCursor {
 public:
  ApiCursor(const RecordedStream& stream, model::Trace& trace) : pieces_(stream.pieces), trace_(&trace) {}

  // Moves `call` on to the next. False at the end.
  bool next();

  ApiCall call;

 private:
  enum class Entry : uint8_t { kCall, kName, kMalformed };

  bool next_piece();
  Entry read_entry();
  bool read_call();
  bool read_time();
  bool read_name(uint64_t number, size_t place);
  bool get(uint64_t& value) { return capture::get_varint(at_, end_, value); }

  std::span<const StreamPiece> pieces_;
  model::Trace* trace_;
  const uint8_t* at_ = nullptr;
  const uint8_t* end_ = nullptr;
  std::vector<model::StringId> names_;
  bool in_block_ = false;  // whose start has been read, and nothing lost since
};

}  // namespace opscope::read
