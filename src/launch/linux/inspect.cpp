#include "launch/inspect.h"

#include <cstring>
#include <filesystem>
#include <fstream>

#include "launch/backend_files.h"
#include "launch/recording.h"
#include "os/files.h"
#include "os/linux/elf_file.h"

namespace opscope::launch {
namespace {

namespace fs = std::filesystem;
using Table = elf::File::Table;

// This machine's own loader lists them, so that nothing of the program's runs.
std::vector<fs::path> find_libraries(ProgramFacts& facts) {
  const elf::File self("/proc/self/exe");
  const os::TemporaryDirectory scratch;
  const std::string log = scratch.path() + "/libraries";
  run_to_end({{std::string(self.interpreter()), facts.path}, {{"LD_TRACE_LOADED_OBJECTS", "1"}}, log});
  std::vector<fs::path> libraries;
  std::ifstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    const size_t arrow = line.find(" => ");
    if (arrow == std::string::npos) continue;
    if (line.ends_with("not found")) {
      facts.missing_libraries.insert(line.substr(1, arrow - 1));
    } else {
      libraries.emplace_back(line.substr(arrow + 4, line.rfind(" (") - arrow - 4));
    }
  }
  return libraries;
}

void look_into(ProgramFacts& facts, const fs::path& path) {
  const elf::File file(path.c_str());
  facts.uses_api = facts.uses_api || file.has_note(elf::NoteKind::kApi);
  facts.uses_opencl = facts.uses_opencl || file.mentions(Table::kExported, "clEnqueueNDRangeKernel");
  if (path.filename().string().starts_with("libggml")) {
    facts.linkage = Linkage::kShared;
    add_backends_beside(facts, path);
    return add_backends_beside(facts, facts.path);
  }
  const auto contains = [&](std::string_view text) {
    return memmem(file.bytes().data(), file.bytes().size(), text.data(), text.size()) != nullptr;
  };
  if (!file || facts.linkage != Linkage::kUnknown || !contains(kSignOfGgml)) return;
  if (contains("path\tgithub.com/ollama/ollama\n") && add_backends_of_ollama(facts)) {
    facts.linkage = Linkage::kOllama;
    return;
  }
  const bool named = file.address_of(Table::kFull, "ggml_init") || file.address_of(Table::kExported, "ggml_init");
  facts.linkage = file.has_note(elf::NoteKind::kLinkedRecorder) ? Linkage::kLinkedIn
                  : named                                       ? Linkage::kSymbols
                                                                : Linkage::kStripped;
  facts.backends.insert("cpu");
  for (const std::string_view backend :
       {"blas", "cuda", "vulkan", "opencl", "rpc", "sycl", "cann", "hexagon", "webgpu"}) {
    if (contains("ggml-" + std::string(backend) + ".c")) add_backend(facts, backend);
  }
}

}  // namespace

ProgramFacts inspect_program(const std::string& name) {
  ProgramFacts facts;
  facts.path = fs::canonical(check_program(name));
  facts.is_privileged =
      (fs::status(facts.path).permissions() & (fs::perms::set_uid | fs::perms::set_gid)) != fs::perms::none;
  const elf::File file(facts.path.c_str());
  if (!file) return facts;
  facts.is_foreign = file.machine() != elf::File("/proc/self/exe").machine();
  facts.is_fully_static = file.interpreter().empty();
  look_into(facts, facts.path);
  if (facts.is_foreign || facts.is_fully_static) return facts;
  for (const fs::path& library : find_libraries(facts)) {
    facts.libraries.insert(library);
    look_into(facts, library);
  }
  return facts;
}

}  // namespace opscope::launch
