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

  const std::string& folder() const { return folder_; }
  void create() const;
  void remove();

 private:
  std::string folder_;
  std::map<std::string, Trial> trials_;
};

// A folder in the current one, which only a search of the same `identity` shares.
std::string journal_folder(std::string_view identity);

}  // namespace opscope::tune
