// The tracks of a whole run. Each piece numbers its own afresh.
#pragma once

#include "model/catalog.h"

namespace opscope::analyze {

class TrackList {
 public:
  struct Track {
    std::string name;
    model::ProcessId process = 0;
    bool on_device = false;
  };

  // Returns the run's number for each of the piece's tracks. A run of one piece keeps its numbers.
  std::vector<uint32_t> add(const model::Catalog& piece) {
    std::vector<uint32_t> numbers;
    std::map<std::pair<uint32_t, model::StringId>, size_t> namesakes;
    for (const model::Track& track : piece.tracks) {
      const std::string& name = piece.strings[track.name];
      const auto [entry, is_new] =
          known_.try_emplace({track.process, name, namesakes[{track.process, track.name}]++}, tracks_.size());
      if (is_new) tracks_.push_back({name, track.process, track.on_device});
      numbers.push_back(entry->second);
    }
    return numbers;
  }
  const std::vector<Track>& all() const { return tracks_; }

 private:
  std::vector<Track> tracks_;
  std::map<std::tuple<uint32_t, std::string, size_t>, uint32_t> known_;  // by process, name and which of that name
};

}  // namespace opscope::analyze
