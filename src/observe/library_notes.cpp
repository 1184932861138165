#include "observe/library_notes.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

namespace opscope::observe {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostNotes = 1000;

fs::path path_of_note(const fs::path& folder, uint64_t process_key) {
  return folder / fmt::format("{:016x}", process_key);
}

void remove_oldest_notes(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> notes;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error))
    notes.push_back(at->path());
  // The slack spares most runs a look at each file's age.
  if (notes.size() < kMostNotes + kMostNotes / 10) return;
  std::vector<std::pair<fs::file_time_type, fs::path>> by_age;
  for (const fs::path& note : notes) by_age.emplace_back(fs::last_write_time(note, error), note);
  std::ranges::sort(by_age);
  for (size_t i = 0; i + kMostNotes < by_age.size(); ++i) fs::remove(by_age[i].second, error);
}

}  // namespace

void note_libraries(const fs::path& folder, uint64_t process_key, const std::vector<fs::path>& paths) {
  if (paths.empty()) return;
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  fs::permissions(folder, fs::perms::owner_all, ignored);
  std::ofstream note(path_of_note(folder, process_key), std::ios::binary);
  for (const fs::path& path : paths) note << path.string() << '\0';
  remove_oldest_notes(folder);
}

NotedLibraries noted_libraries(const fs::path& folder, uint64_t process_key) {
  const fs::path note = path_of_note(folder, process_key);
  NotedLibraries noted;
  std::error_code ignored;
  std::ifstream file(note, std::ios::binary);
  for (std::string path; std::getline(file, path, '\0');) {
    noted.paths.emplace_back(path);
    noted.have_changed = noted.have_changed || fs::last_write_time(path, ignored) > fs::last_write_time(note, ignored);
  }
  return noted;
}

}  // namespace opscope::observe
