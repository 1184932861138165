// Where the ggml libraries of recently recorded processes lie.
//
// A capture holds no path that opscope would load code from, since it may come from anyone. So these paths are kept in
// the user's own cache, in a small file for each process, and `opscope bench` looks them up by the process's key.
#pragma once

#include <filesystem>
#include <vector>

namespace opscope::observe {

struct NotedLibraries {
  std::vector<std::filesystem::path> paths;  // empty if there is no note
  bool have_changed = false;                 // since the note was made
};

// A failure is ignored. Only the newest notes are kept.
void note_libraries(const std::filesystem::path& folder, uint64_t process_key,
                    const std::vector<std::filesystem::path>& paths);
NotedLibraries noted_libraries(const std::filesystem::path& folder, uint64_t process_key);

}  // namespace opscope::observe
