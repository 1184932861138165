// A search's trials on disk. Replaying them takes the search through the same steps, and so resumes it.
#pragma once

#include "tune/search/search.h"

namespace opscope::tune {

class Journal {
 public:
  // Reads what the folder holds, if it exists.
  explicit Journal(std::string folder);

  std::optional<Trial> find(const Candidate& candidate, const std::string& turn) const;
  void add(const Candidate& candidate, const std::string& turn, const Trial& trial);
  size_t size() const { return trials_.size(); }

  // What the search has learnt beside its trials, each in a file of this name.
  static constexpr const char* kReference = "reference";  // the baseline's output
  static constexpr const char* kText = "text";            // a digest of what the baseline printed
  static constexpr const char* kFallbacks = "fallback";   // the baseline's own
  static constexpr const char* kNeedsExcuse = "excuse";   // present if those would fail a gate
  static constexpr const char* kGpu = "gpu";              // present if a run has named one
  static constexpr const char* kKeptFolder = "keep";      // a digest of its path
  static constexpr const char* kExcess = "excess";        // the limit on speed that the baseline breaks, or empty
  static constexpr const char* kCapture = "capture";      // of the baseline, for forecasts
  std::optional<std::string> fact(const char* name) const;
  void set_fact(const char* name, std::string_view text) const;
  std::string path_of(const char* name) const { return folder_ + "/" + name; }

  const std::string& folder() const { return folder_; }
  void create() const;
  // Leaves whatever else has been put in the folder.
  void remove();

 private:
  std::string folder_;
  std::map<std::string, Trial> trials_;
};

// Tells texts apart without storing them.
std::string short_digest(std::string_view text);

// A folder in the current one, which only a search of the same `identity` shares.
std::string journal_folder(std::string_view identity);

}  // namespace opscope::tune
