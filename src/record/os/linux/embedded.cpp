#include "record/hook/embedded.h"

#include <algorithm>
#include <array>

namespace opscope::record {
namespace {

using Table = elf::File::Table;

constexpr std::array kPrefixes = {
    "ggml_",        "llama_",        "whisper_", "new_sd_ctx", "_Z15pretty_progress", "_ZN11ModelLoader12load_tensors",
    "GOMP_barrier", "__kmpc_barrier"};

Module::Functions read_symbols(const Module& module) {
  Module::Functions functions;
  const elf::File file(module.path().empty() ? "/proc/self/exe" : module.path().c_str());
  const Table table = file.mentions(Table::kFull, "ggml_init") ? Table::kFull : Table::kExported;
  if (!file.mentions(table, "ggml_graph_plan") || !module.was_loaded_from(file)) return functions;
  file.for_each_function(table, [&](std::string_view name, uint64_t address) {
    if (std::ranges::any_of(kPrefixes, [&](const char* prefix) { return name.starts_with(prefix); }))
      functions.emplace(name, module.at(address));
  });
  return functions;
}

Module::Functions read_linked_list(const Module& module, const LinkedFunction* list) {
  Module::Functions functions;
  for (; list->name; ++list) {
    if (module.contains(list->address)) functions.emplace(list->name, list->address);
  }
  return functions;
}

}  // namespace

Module::Functions find_embedded_functions(const Module& module) {
  const auto* list = static_cast<const LinkedFunction*>(module.follow_note(elf::NoteKind::kLinkedRecorder));
  Module::Functions functions = list ? read_linked_list(module, list) : read_symbols(module);
  if (!functions.contains("ggml_init") || !functions.contains("ggml_graph_plan") ||
      module.imports("ggml_graph_compute"))
    functions.clear();
  return functions;
}

}  // namespace opscope::record
