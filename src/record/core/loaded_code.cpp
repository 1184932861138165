#include "record/core/loaded_code.h"

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <new>

#include "base/text.h"
#include "capture/chunk_records.h"

namespace opscope::record {
namespace {

struct LoadedCode {
  std::string_view key;
  std::string value;
};

constexpr size_t kMostModules = 64;
std::array<std::atomic<const LoadedCode*>, kMostModules> loaded{};
size_t loaded_count = 0;

bool computes(std::string_view file_name) {
  constexpr std::string_view kPrefixes =
      "libggml libllama libmtmd libwhisper libstable-diffusion libgomp libomp libiomp libopenblas libmkl libcublas";
  return base::any_part(kPrefixes, " ", [&](std::string_view prefix) { return file_name.starts_with(prefix); });
}

// LD_PRELOAD may name a library by its path, or by its file alone.
bool is_preloaded(const Module& module) {
  // Read once, before the program can have threads that change its variables.
  static const char* const list = std::getenv("LD_PRELOAD") ? strdup(std::getenv("LD_PRELOAD")) : nullptr;
  const auto is_it = [&](std::string_view entry) {
    return !entry.empty() && entry.substr(entry.rfind('/') + 1) == module.file_name();
  };
  return list && !module.contains(reinterpret_cast<const void*>(&note_loaded_code)) &&
         base::any_part(list, ":", [&](std::string_view entries) { return base::any_part(entries, " ", is_it); });
}

}  // namespace

void note_loaded_code(const Module& module) {
  namespace property = capture::property;
  const std::string_view file_name = module.file_name();
  const bool preloaded = is_preloaded(module);
  if (loaded_count == kMostModules || !(preloaded || file_name.empty() || computes(file_name))) return;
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
