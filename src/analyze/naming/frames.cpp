#include "analyze/naming/frames.h"

#include <algorithm>

namespace opscope::analyze {
namespace {

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

bool is_of_system(const model::Catalog& catalog, const model::Frame& frame) {
  return starts_with_any(catalog.strings[frame.function], {"std::", "__gnu_cxx::"}) ||
         starts_with_any(catalog.strings[frame.module],
                         {"libc.so", "libc-2", "libm.so", "libm-2", "libpthread", "libstdc++", "libc++", "ld-",
                          "[vdso]", "kernel", "libopscope"});
}

bool is_of_openmp(const model::Catalog& catalog, const model::Frame& frame) {
  return starts_with_any(catalog.strings[frame.module], {"libgomp", "libomp", "libiomp"});
}

}  // namespace

std::string function_name(const model::Catalog& catalog, const model::Frame& frame) {
  if (frame.function != model::StringId::kEmpty) return catalog.strings[frame.function];
  return frame.module == model::StringId::kEmpty ? "(unknown)" : "(in " + catalog.strings[frame.module] + ")";
}

bool is_of_cpu_backend(const model::Catalog& catalog, const model::Frame& frame) {
  return is_of_openmp(catalog, frame) ||
         starts_with_any(catalog.strings[frame.function], {"ggml_graph_compute", "ggml_compute_forward"}) ||
         starts_with_any(catalog.strings[frame.module], {"libggml-cpu", "libopenblas", "libblis", "libmkl"});
}

std::string_view kernel_family_of(std::string_view function) {
  if (starts_with_any(function, {"ggml_gemv_", "ggml_gemm_", "gemv_q4_b32_", "gemm_q4_b32_"}))
    return function.ends_with("_generic") ? "repacked, no SIMD" : "repacked";
  if (function.starts_with("ggml_vec_dot_")) return function.ends_with("_generic") ? "generic, no SIMD" : "generic";
  if (starts_with_any(function, {"tinyBLAS", "llamafile_sgemm"})) return "tinyBLAS";
  if (function.starts_with("tinygemm_kernel")) return "AMX";
  return function.starts_with("kai_run_matmul") ? "KleidiAI" : "";
}

std::vector<std::string> call_path(const model::Catalog& catalog, model::FrameId innermost, bool below_op) {
  std::vector<std::string> path;
  bool is_past_system = false;
  bool is_in_program = false;
  for (model::FrameId id = innermost; id != model::kNone; id = catalog.frames[id].caller) {
    const model::Frame& frame = catalog.frames[id];
    const std::string name =
        catalog.strings[frame.module] == "libopscope.so" ? "(opscope's recorder)" : function_name(catalog, frame);
    const bool leads_team = name.starts_with("ggml_graph_compute") || (is_in_program && is_of_openmp(catalog, frame));
    if ((below_op && leads_team && !path.empty()) || name == "_start") break;
    if (is_of_system(catalog, frame)) {
      if (is_past_system) continue;
      // Of a call into the system, only the function that the program called is worth a place.
      path.clear();
    }
    is_past_system = is_past_system || !is_of_system(catalog, frame);
    is_in_program = is_in_program || !(is_of_system(catalog, frame) || is_of_openmp(catalog, frame));
    if (path.empty() || path.back() != name) path.push_back(name);
    if (below_op && leads_team) break;
  }
  std::ranges::reverse(path);
  return path;
}

const model::Frame& responsible_frame(const model::Catalog& catalog, model::FrameId innermost) {
  for (model::FrameId id = innermost; id != model::kNone; id = catalog.frames[id].caller) {
    const model::Frame& frame = catalog.frames[id];
    if (!is_of_system(catalog, frame) && frame.function != model::StringId::kEmpty) return frame;
  }
  return catalog.frames[innermost];
}

}  // namespace opscope::analyze
