#include "tune/search/journal.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "base/digest.h"
#include "base/error.h"
#include "base/text.h"
#include "base/whole_file.h"
#include "flags/files.h"
#include "flags/words.h"

namespace opscope::tune {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTrials = "trials.tsv";
constexpr size_t kMaxJournalBytes = size_t{64} << 20;

std::string key_of(const Candidate& candidate, const std::string& turn) {
  return fmt::format("{} {}", fmt::join(candidate, "."), turn);
}

}  // namespace

Journal::Journal(std::string folder) : folder_(std::move(folder)) {
  if (!fs::exists(path_of(kTrials))) return;
  // A line that was cut short lacks its last field, and its trial is run again.
  for (const std::string& line : base::split(base::read_whole_file(path_of(kTrials), kMaxJournalBytes), '\n')) {
    const flags::Words fields = base::split(line, '\t');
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
  flags::write_file(path_of(kTrials),
                    fmt::format("\n{}\t{}\t{}\t{}\tend", key_of(candidate, turn), trial.cost, trial.seconds, failure),
                    true);
  trials_[key_of(candidate, turn)] = trial;
}

std::optional<std::string> Journal::fact(const char* name) const {
  return fs::exists(path_of(name)) ? std::optional(base::read_whole_file(path_of(name), kMaxJournalBytes))
                                   : std::nullopt;
}

void Journal::set_fact(const char* name, std::string_view text) const { flags::write_file(path_of(name), text); }

void Journal::create() const {
  std::error_code error;
  // The reference is the program's output.
  if (fs::create_directory(folder_, error)) fs::permissions(folder_, fs::perms::owner_all, error);
  if (error)
    throw base::system_failure(fmt::format("cannot create {} for the search's progress: {}", folder_, error.message()));
}

void Journal::remove() {
  std::error_code ignored;
  for (const char* name : {kTrials, kReference, kText, kFallbacks, kNeedsExcuse, kGpu, kKeptFolder, kExcess, kCapture})
    fs::remove(path_of(name), ignored);
  fs::remove(folder_, ignored);
  trials_.clear();
}

std::string short_digest(std::string_view text) { return fmt::format("{:012x}", base::digest_of(text) >> 16); }

std::string journal_folder(std::string_view identity) { return "opscope-tune-" + short_digest(identity); }

}  // namespace opscope::tune
