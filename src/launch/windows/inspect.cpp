#include "launch/inspect.h"

#include <deque>
#include <filesystem>

#include "base/text.h"
#include "launch/backend_files.h"
#include "launch/child.h"
#include "os/windows/opening.h"
#include "os/windows/pe_image.h"
#include "os/windows/text.h"

namespace opscope::launch {
namespace {

namespace fs = std::filesystem;

// Beside the program or on the PATH. Empty if it is nowhere, and nothing for one of the system's.
std::optional<fs::path> find_dll(const std::string& name, const fs::path& program_folder) {
  std::error_code missing;
  if (fs::exists(program_folder / name, missing)) return program_folder / name;
  const fs::path system = os::wide_text_from([](wchar_t* out, DWORD room) { return GetSystemDirectoryW(out, room); });
  if (name.starts_with("api-ms-") || name.starts_with("ext-ms-") || fs::exists(system / name, missing))
    return std::nullopt;
  for (const std::string& folder : base::split(os::variable_or_empty("PATH"), ';')) {
    if (fs::exists(fs::path(folder) / name, missing)) return fs::path(folder) / name;
  }
  return fs::path();
}

void look_into(ProgramFacts& facts, const fs::path& path, const pe::View& image) {
  facts.uses_api = facts.uses_api || !image.section(pe::kApiSection).empty();
  image.for_each_import([&](const char* name, void** /*slot*/) {
    facts.uses_opencl = facts.uses_opencl || std::string_view(name) == "clEnqueueNDRangeKernel";
  });
  if (image.exported("ggml_init")) {
    facts.linkage = image.exported("ggml_graph_plan") ? Linkage::kSymbols : Linkage::kShared;
    if (facts.linkage == Linkage::kSymbols) facts.backends.insert("cpu");
    add_backends_beside(facts, path);
    add_backends_beside(facts, facts.path);
  } else if (facts.linkage == Linkage::kUnknown && base::contains(image.section(".rdata"), kSignOfGgml)) {
    facts.linkage = add_backends_of_ollama(facts) ? Linkage::kOllama : Linkage::kStripped;
  }
}

}  // namespace

ProgramFacts inspect_program(const std::string& name) {
  ProgramFacts facts;
  facts.path = fs::canonical(check_program(name)).string();
  for (std::deque<fs::path> files = {facts.path}; !files.empty(); files.pop_front()) {
    const std::shared_ptr<const void> mapped = os::map_image(files.front().string());
    const pe::View image(mapped.get());
    if (files.front() == facts.path) facts.is_foreign = mapped && !image.is_for_this_processor();
    look_into(facts, files.front(), image);
    for (const std::string_view needed : image.needed()) {
      const std::optional<fs::path> dll = find_dll(base::lower_case(needed), fs::path(facts.path).parent_path());
      if (dll && dll->empty()) facts.missing_libraries.emplace(needed);
      if (dll && !dll->empty() && facts.libraries.insert(dll->string()).second) files.push_back(*dll);
    }
  }
  return facts;
}

}  // namespace opscope::launch
