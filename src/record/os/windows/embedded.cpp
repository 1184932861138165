#include "record/hook/embedded.h"

#include "base/text.h"
#include "os/windows/pe_image.h"
#include "record/hook/stored_addresses.h"

namespace opscope::record {

// A DLL calls its own functions directly, also those that it exports. Programs keep no other symbols.
Module::Functions find_embedded_functions(const Module& module) {
  Module::Functions functions;
  if (!module.exported("ggml_init") && !module.exported("ggml_graph_plan")) return functions;
  const bool holds_all_of_ggml = module.exported("ggml_init") && module.exported("ggml_graph_plan");
  pe::View(module.base()).for_each_export([&](std::string_view name, void* function) {
    const bool is_called_inside =
        holds_all_of_ggml ? name.starts_with("ggml_") || name.starts_with("llama_") || name.starts_with("whisper_")
                          : base::is_among(name, {"ggml_graph_compute", "ggml_backend_buft_alloc_buffer",
                                                  "ggml_backend_buffer_free"});
    if (is_called_inside) functions.emplace(name, function);
  });
  return functions;
}

// Only `attach` comes after a library has looked its functions up, and Windows has no `attach`.
std::vector<void**> find_stored_addresses(const Module& /*module*/, const void* /*lowest*/, const void* /*highest*/) {
  return {};
}

}  // namespace opscope::record
