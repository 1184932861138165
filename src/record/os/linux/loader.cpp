#include "record/os/loader.h"

#include <dlfcn.h>
#include <glob.h>

#include <cstdlib>
#include <cstring>

#include "base/text.h"
#include "capture/settings.h"

namespace opscope::record {
namespace {

void* open_first_match(const std::string& pattern) {
  glob_t found{};
  void* library = nullptr;
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0) {
    // The last in sorted order is the newest.
    for (size_t i = found.gl_pathc; i-- > 0 && !library;) library = dlopen(found.gl_pathv[i], RTLD_NOW);
  }
  globfree(&found);
  return library;
}

void* search_for_cupti() {
  if (const char* chosen = std::getenv(capture::kCuptiVariable)) return dlopen(chosen, RTLD_NOW);
  for (const int only_if_loaded : {RTLD_NOLOAD, 0}) {
    for (const char* name : {"libcupti.so.13", "libcupti.so.12", "libcupti.so"}) {
      if (void* library = dlopen(name, RTLD_NOW | only_if_loaded)) return library;
    }
  }
  const char* fallback = "/usr/local/cuda";
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV", ""}) {
    const char* root = *variable ? std::getenv(variable) : fallback;
    for (const char* folder : {"lib64", "lib", "extras/CUPTI/lib64", "lib/python*/site-packages/nvidia/*/lib"}) {
      if (void* library = root ? open_first_match(std::string(root) + "/" + folder + "/libcupti.so.*") : nullptr)
        return library;
    }
  }
  return nullptr;
}

}  // namespace

uint64_t count_of_loads() {
  const auto first = [](dl_phdr_info* info, size_t /*size*/, void* count) {
    *static_cast<uint64_t*>(count) = info->dlpi_adds + 1;
    return 1;
  };
  uint64_t count = 1;
  dl_iterate_phdr(first, &count);
  return count;
}

void holding_modules(const std::function<void()>& work) {
  const auto first = [](dl_phdr_info* /*info*/, size_t /*size*/, void* data) {
    (*static_cast<const std::function<void()>*>(data))();
    return 1;
  };
  dl_iterate_phdr(first, const_cast<std::function<void()>*>(&work));
}

std::vector<Image::Place> loaded_images() {
  std::vector<dl_phdr_info> infos;
  const auto collect = [](dl_phdr_info* info, size_t /*size*/, void* out) {
    static_cast<std::vector<dl_phdr_info>*>(out)->push_back(*info);
    return 0;
  };
  dl_iterate_phdr(collect, &infos);
  return infos;
}

void wait_for_loader() {
  if (!dlsym(RTLD_DEFAULT, "dlsym")) dlerror();
}

// A lazily bound slot points back into its own module until the first call.
void* resolve_import(const Module& caller, const char* name, void* slot_value) {
  if (!caller.contains(slot_value) || slot_value == caller.own_symbol(name)) return slot_value;
  void* global = dlsym(RTLD_DEFAULT, name);
  if (!global) dlerror();  // the host must not find our failure there
  return global && !caller.contains(global) ? global : caller.symbol(name);
}

// LD_PRELOAD may name a library by its path, or by its file alone.
bool is_preloaded_by_user(const Module& module) {
  // Read once, before the program can have threads that change its variables.
  static const char* const list = std::getenv("LD_PRELOAD") ? strdup(std::getenv("LD_PRELOAD")) : nullptr;
  const auto is_it = [&](std::string_view entry) {
    return !entry.empty() && entry.substr(entry.rfind('/') + 1) == module.file_name();
  };
  return list && !module.contains(reinterpret_cast<const void*>(&is_preloaded_by_user)) &&
         base::any_part(list, ":", [&](std::string_view entries) { return base::any_part(entries, " ", is_it); });
}

void* find_function(void* library, const char* name) {
  void* function = library ? dlsym(library, name) : nullptr;
  if (!function) dlerror();
  return function;
}

void* find_cuda_driver() { return dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD); }

void* open_cupti() {
  void* library = search_for_cupti();
  dlerror();
  return library;
}

bool times_cuda_unasked() { return true; }

}  // namespace opscope::record
