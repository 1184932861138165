#include "launch/backend_files.h"

#include "base/text.h"
#include "os/conventions.h"

namespace opscope::launch {

namespace fs = std::filesystem;

void add_backend(ProgramFacts& facts, std::string_view name) {
  if (name != "base") facts.backends.emplace(name == "vk" ? "vulkan" : name);
}

void add_backends_beside(ProgramFacts& facts, const fs::path& file) {
  std::error_code error;
  for (fs::directory_iterator at(file.parent_path(), error), end; !error && at != end; at.increment(error)) {
    const std::string name = at->path().filename().string();
    if ((!name.starts_with("libggml-") && !name.starts_with("ggml-")) || !base::contains(name, os::kLibrarySuffix))
      continue;
    const size_t start = name.find('-') + 1;
    add_backend(facts, name.substr(start, name.find_first_of("-.", start) - start));
    facts.libraries.insert(at->path().string());
  }
}

// Ollama keeps the CPU's backends in lib/ollama, and each GPU's in a folder below that. On Linux, its program is in
// bin.
bool add_backends_of_ollama(ProgramFacts& facts) {
  const fs::path program_folder = fs::path(facts.path).parent_path();
  for (const fs::path& root : {program_folder, program_folder.parent_path()}) {
    const fs::path folder = root / "lib" / "ollama";
    add_backends_beside(facts, folder / "");
    std::error_code missing;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, missing))
      add_backends_beside(facts, entry.path() / "");
  }
  return !facts.backends.empty();
}

}  // namespace opscope::launch
