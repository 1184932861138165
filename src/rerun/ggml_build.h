// One build of ggml, loaded from its shared libraries. Loading runs their code, so only a worker process does it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/error.h"
#include "os/process.h"
#include "record/ggml/abi.h"

namespace opscope::rerun {

namespace abi = record::ggml::abi;

using Libraries = std::vector<std::filesystem::path>;

// ggml's, in a build folder or an installation. Throws if there are none.
Libraries libraries_under(const std::filesystem::path& folder);

class GgmlBuild {
 public:
  // Starts the backend of this name, such as CPU or CUDA0. Throws if the build has none, or is of an unknown layout.
  GgmlBuild(const Libraries& libraries, const std::string& backend_name, uint32_t threads);

  // Arguments must have exactly the types that the function takes.
  template <class Result = void>
  Result call(const char* name, auto... arguments) const {
    void* function = os::find_in_library(base_, name);
    if (!function) throw base::system_failure(std::string("its ggml has no ") + name);
    return reinterpret_cast<Result (*)(decltype(arguments)...)>(function)(arguments...);
  }

  // Numbers differ between builds, and names do not. ggml does not tell how many there are, so the search for a name
  // that the build lacks may crash.
  int32_t number_of_op(const std::string& name) const { return number_of("ggml_op_name", "op", name); }
  int32_t number_of_type(const std::string& name) const { return number_of("ggml_type_name", "type", name); }

  // One that allocates no tensor's data.
  abi::Context* new_context(size_t bytes) const;
  // The kind of buffer of this name, such as CPU_REPACK, or else the backend's usual one.
  void* buffer_type(const std::string& name) const;
  // The names of those that llama.cpp offers each matrix to before the usual one.
  std::vector<std::string> extra_buffer_types() const;
  abi::Backend* backend() const { return backend_; }
  // `0.12.0 at 3c585b3`, as far as the build says.
  std::string version() const;
  // `AMD EPYC 9654`.
  std::string hardware() const;

 private:
  int32_t number_of(const char* function, const char* kind, const std::string& name) const;
  void check_layout() const;
  void find_device(const Libraries& libraries, const std::string& name);
  std::vector<void*> extra_types() const;
  void* extension(const char* name) const;

  void* base_ = nullptr;
  void* registry_ = nullptr;
  abi::Device* device_ = nullptr;
  abi::Backend* backend_ = nullptr;
};

}  // namespace opscope::rerun
