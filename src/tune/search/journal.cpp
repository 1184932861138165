#include "tune/search/journal.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "flags/files.h"
#include "flags/words.h"

namespace opscope::tune {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxJournalBytes = size_t{64} << 20;

std::string key_of(const Candidate& candidate, const std::string& turn) {
  return fmt::format("{} {}", fmt::join(candidate, "."), turn);
}

}  // namespace

Journal::Journal(std::string folder) : folder_(std::move(folder)) {
  if (!fs::exists(folder_ + "/trials.tsv")) return;
  // A line that was cut short lacks its last field, and its trial is run again.
  for (const std::string& line : flags::split(flags::bytes_of(folder_ + "/trials.tsv", kMaxJournalBytes), '\n')) {
    const flags::Words fields = flags::split(line, '\t');
    if (fields.size() != 5 || fields[4] != "end") continue;
    const Trial trial{flags::to_number(fields[1]).value_or(0), fields[3], flags::to_number(fields[2]).value_or(-1)};
    if (trial.seconds >= 0 && (trial.cost > 0 || !trial.failure.empty())) trials_[fields[0]] = trial;
  }
}

std::optional<Trial> Journal::find(const Candidate& candidate, const std::string& turn) const {
  const auto found = trials_.find(key_of(candidate, turn));
  return found == trials_.end() ? std::nullopt : std::optional(found->second);
}

void Journal::add(const Candidate& candidate, const std::string& turn, const Trial& trial) {
  std::string failure = trial.failure;
  std::ranges::replace_if(
      failure, [](char c) { return c == '\t' || c == '\n'; }, ' ');
  flags::write_file(folder_ + "/trials.tsv",
                    fmt::format("\n{}\t{}\t{}\t{}\tend", key_of(candidate, turn), trial.cost, trial.seconds, failure),
                    true);
  trials_[key_of(candidate, turn)] = trial;
}

void Journal::create() const {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error)
    throw std::runtime_error(fmt::format("cannot create {} for the search's progress: {}", folder_, error.message()));
}

void Journal::remove() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
  trials_.clear();
}

std::string journal_folder(std::string_view identity) {
  // FNV-1a, which unlike std::hash is the same in every build.
  uint64_t hash = 0xCBF29CE484222325;
  for (const char c : identity) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3;
  return fmt::format("opscope-tune-{:012x}", hash >> 16);
}

}  // namespace opscope::tune
