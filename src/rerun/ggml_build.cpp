#include "rerun/ggml_build.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/text.h"
#include "rerun/worker.h"

namespace opscope::rerun {
namespace {

namespace fs = std::filesystem;

bool is_named(const fs::path& library, const std::string& part) {
  const std::string name = library.filename().string();
  return name.starts_with("libggml-" + part + ".so") || name.starts_with("libggml-" + part + "-");
}

// `cuda` for CUDA0.
std::string family_of(const std::string& backend_name) {
  const std::string family = base::lower_case(backend_name.substr(0, backend_name.find_first_of("0123456789")));
  return family == "rocm" ? "hip" : family;
}

}  // namespace

Libraries libraries_under(const fs::path& folder) {
  if (std::error_code ignored; !fs::is_directory(folder, ignored))
    throw base::usage_error("there is no folder " + folder.string());
  Libraries found;
  for (const char* part : {"", "bin", "lib", "lib64", "lib/ollama", "build/bin"}) {
    std::error_code error;
    for (fs::directory_iterator at(folder / part, error), end; !error && at != end; at.increment(error)) {
      const std::string name = at->path().filename().string();
      // A build folder also keeps the libraries of its earlier versions, and the name without a number is the latest.
      if (name.starts_with("libggml-") && (name.ends_with(".so") || name.ends_with(".so.0")))
        found.push_back(fs::absolute(at->path()));
    }
  }
  // An installation's programs are in `bin`, beside its `lib`.
  std::error_code missing;
  if (const fs::path real = fs::canonical(folder, missing);
      found.empty() && real.filename() == "bin" && fs::exists(real.parent_path() / "lib", missing))
    return libraries_under(real.parent_path() / "lib");
  std::ranges::sort(found);
  if (std::ranges::none_of(found, [](const fs::path& it) { return is_named(it, "base"); })) {
    throw base::usage_error(fmt::format(
        "there is no libggml-base.so in {}, nor in its bin or lib; name a build of ggml with shared libraries "
        "(-DBUILD_SHARED_LIBS=ON)",
        folder.string()));
  }
  return found;
}

GgmlBuild::GgmlBuild(const Libraries& libraries, const std::string& backend_name, uint32_t threads) {
  const auto base_path = std::ranges::find_if(libraries, [](const fs::path& it) { return is_named(it, "base"); });
  if (base_path != libraries.end()) base_ = os::open_library(base_path->string().c_str());
  if (!base_) throw base::system_failure("its libggml-base.so cannot be loaded: " + loaders_complaint());
  check_layout();
  find_device(libraries, backend_name);
  backend_ = call<abi::Backend*>("ggml_backend_dev_init", device_, static_cast<const char*>(nullptr));
  if (!backend_) throw base::system_failure(backend_name + " did not start");
  if (void* set_threads = threads > 0 ? extension("ggml_backend_set_n_threads") : nullptr)
    reinterpret_cast<void (*)(abi::Backend*, int)>(set_threads)(backend_, static_cast<int>(threads));
}

abi::Context* GgmlBuild::new_context(size_t bytes) const {
  struct Parameters {
    size_t bytes;
    void* memory;
    bool no_alloc;
  };
  return call<abi::Context*>("ggml_init", Parameters{bytes, nullptr, true});
}

// Nodes are filled in field by field, since the functions that make them change their arguments between versions.
void GgmlBuild::check_layout() const {
  abi::Context* context = new_context(size_t{1} << 16);
  auto* input = call<abi::Tensor*>("ggml_new_tensor_2d", context, abi::kF32, int64_t{3}, int64_t{2});
  const abi::Tensor* node = call<abi::Tensor*>("ggml_scale", context, input, 2.0F);
  if (call<const char*>("ggml_get_name", node) != node->name.data() || node->sources[0] != input ||
      node->strides != std::array<size_t, 4>{4, 12, 24, 24} || node->parameters[0] != std::bit_cast<int32_t>(2.0F))
    throw base::system_failure("its ggml lays out tensors in a way that opscope does not know");
}

// A build may have a library for each generation of processor, and each says how well it suits this one.
void GgmlBuild::find_device(const Libraries& libraries, const std::string& name) {
  const std::string family = family_of(name);
  void* best = nullptr;
  int best_score = 0;
  std::string complaint;
  for (const fs::path& path : libraries) {
    void* library = is_named(path, family) ? os::open_library(path.string().c_str()) : nullptr;
    if (!library && is_named(path, family)) complaint = ": " + loaders_complaint();
    void* rate = library ? os::find_in_library(library, "ggml_backend_score") : nullptr;
    const int score = rate ? reinterpret_cast<int (*)()>(rate)() : library ? 1 : 0;
    if (score > best_score) best = library;
    best_score = std::max(score, best_score);
  }
  const std::string stem = family == "vulkan" ? "vk" : family == "hip" ? "cuda" : family;
  for (const std::string& entry : {"ggml_backend_" + stem + "_reg", std::string("ggml_backend_init")}) {
    void* function = best && !registry_ ? os::find_in_library(best, entry.c_str()) : nullptr;
    if (function) registry_ = reinterpret_cast<void* (*)()>(function)();
  }
  if (!registry_)
    throw base::system_failure(fmt::format("it has no libggml-{}.so that can be loaded here{}", family, complaint));
  for (size_t index = 0; index < call<size_t>("ggml_backend_reg_dev_count", registry_); ++index) {
    auto* device = call<abi::Device*>("ggml_backend_reg_dev_get", registry_, index);
    if (call<const char*>("ggml_backend_dev_name", device) == name) device_ = device;
  }
  if (!device_) throw base::system_failure("it finds no " + name + " on this machine");
}

void* GgmlBuild::extension(const char* name) const {
  return call<void*>("ggml_backend_reg_get_proc_address", registry_, name);
}

int32_t GgmlBuild::number_of(const char* function, const char* kind, const std::string& name) const {
  constexpr int32_t kMost = 256;
  for (int32_t number = 0; number < kMost; ++number) {
    if (const char* known = call<const char*>(function, number); known && known == name) return number;
  }
  throw base::system_failure(fmt::format("its ggml has no {} {}", kind, name));
}

std::vector<void*> GgmlBuild::extra_types() const {
  void* list_extra = extension("ggml_backend_dev_get_extra_bufts");
  std::vector<void*> types;
  for (void** type = list_extra ? reinterpret_cast<void** (*)(abi::Device*)>(list_extra)(device_) : nullptr;
       type && *type; ++type)
    types.push_back(*type);
  return types;
}

std::vector<std::string> GgmlBuild::extra_buffer_types() const {
  std::vector<std::string> names;
  for (void* type : extra_types()) names.emplace_back(call<const char*>("ggml_backend_buft_name", type));
  return names;
}

void* GgmlBuild::buffer_type(const std::string& name) const {
  for (void* type : extra_types()) {
    if (call<const char*>("ggml_backend_buft_name", type) == name) return type;
  }
  return call<void*>("ggml_backend_dev_buffer_type", device_);
}

std::string GgmlBuild::version() const {
  const auto ask = [&](const char* name) {
    const char* text = os::find_in_library(base_, name) ? call<const char*>(name) : nullptr;
    return std::string(text && text != std::string_view("unknown") ? text : "");
  };
  const std::string commit = ask("ggml_commit");
  return ask("ggml_version") + (commit.empty() ? "" : " at " + commit);
}

std::string GgmlBuild::hardware() const {
  const char* description = call<const char*>("ggml_backend_dev_description", device_);
  return std::string(base::trim(description ? description : ""));
}

}  // namespace opscope::rerun
