#include "record/core/loaded_code.h"

#include <atomic>
#include <new>

#include "base/text.h"
#include "capture/chunk_records.h"
#include "record/os/loader.h"

namespace opscope::record {
namespace {

struct LoadedCode {
  std::string_view key;
  std::string value;
};

constexpr size_t kMostModules = 64;
std::array<std::atomic<const LoadedCode*>, kMostModules> loaded{};
size_t loaded_count = 0;

bool computes(std::string_view library_name) {
  constexpr std::string_view kPrefixes =
      "ggml llama mtmd whisper stable-diffusion gomp omp iomp vcomp openblas mkl cublas";
  return base::any_part(kPrefixes, " ", [&](std::string_view prefix) { return library_name.starts_with(prefix); });
}

}  // namespace

void note_loaded_code(const Module& module) {
  namespace property = capture::property;
  const std::string_view file_name = module.file_name();
  const bool preloaded = is_preloaded_by_user(module);
  if (loaded_count == kMostModules || !(preloaded || file_name.empty() || computes(module.library_name()))) return;
  const std::string name(file_name.empty() ? "program" : file_name.substr(0, file_name.find(".so")));
  loaded[loaded_count++].store(
      new (std::nothrow) LoadedCode{preloaded ? property::kPreload : property::kBuild, name + "=" + module.build_id()},
      std::memory_order_release);
}

void describe_loaded_code(const std::function<void(std::string_view, std::string_view)>& visit) {
  for (const auto& entry : loaded) {
    if (const LoadedCode* code = entry.load(std::memory_order_acquire)) visit(code->key, code->value);
  }
}

}  // namespace opscope::record
