#include "cli/options/builds.h"

#include "base/error.h"
#include "cli/options/recording_flags.h"
#include "observe/library_notes.h"

namespace opscope::cli {

rerun::Build build_in(const std::string& folder) {
  const std::filesystem::path path = (std::filesystem::path(folder) / "").lexically_normal().parent_path();
  const bool needs_parent = path.filename() == "build" || path.filename() == "bin";
  return {(needs_parent ? path.parent_path().filename() / path.filename() : path.filename()).generic_string(),
          rerun::libraries_under(folder)};
}

rerun::Build noted_build_of(const model::Process& process) {
  const observe::NotedLibraries noted = observe::noted_libraries(library_notes_folder(), process.key);
  const auto is_gone = [](const std::filesystem::path& path) { return !std::filesystem::exists(path); };
  if (noted.paths.empty() || std::ranges::any_of(noted.paths, is_gone)) {
    throw base::usage_error(
        std::string(noted.paths.empty()
                        ? "this capture was not made here with `opscope run`, or its program has ggml linked in"
                        : "the libraries that this capture was made with are gone") +
        "; name a build of ggml with shared libraries, as in --build llama.cpp/build");
  }
  return {noted.have_changed ? "the recorded build (rebuilt since)" : "the recorded build", noted.paths};
}

}  // namespace opscope::cli
