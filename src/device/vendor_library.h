// A driver's library, opened at run time.
#pragma once

#include <string>

#include "base/error.h"
#include "os/process.h"

namespace opscope::device {

// The functions of CUDA, OpenCL and Vulkan all return 0 for success.
class VendorLibrary {
 public:
  VendorLibrary(const char* api, std::initializer_list<const char*> names) : api_(api) {
    for (const char* name : names) handle_ = handle_ ? handle_ : os::open_library(name);
  }

  explicit operator bool() const { return handle_ != nullptr; }

  // Throws if there is none.
  template <class Function>
  Function* find(const char* name) const {
    void* function = os::find_in_library(handle_, name);
    if (!function) throw base::system_failure(std::string("the ") + api_ + " driver has no " + name);
    return reinterpret_cast<Function*>(function);
  }
  void check(const char* name, int error) const {
    if (error == 0) return;
    throw base::system_failure(std::string(name) + " failed with " + api_ + " error " + std::to_string(error) +
                               "; is the GPU busy or full?");
  }

  // For functions that there is no header for.
  template <class... Arguments>
  int attempt(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(os::find_in_library(handle_, name));
    return function ? function(arguments...) : -1;
  }
  template <class... Arguments>
  void operator()(const char* name, Arguments... arguments) const {
    check(name, attempt(name, arguments...));
  }

 private:
  const char* api_;
  void* handle_ = nullptr;
};

// With a header, the function's name gives its type too.
#define OPSCOPE_CALL(library, function, ...) (library).find<decltype(function)>(#function)(__VA_ARGS__)
#define OPSCOPE_CHECK(library, function, ...) (library).check(#function, OPSCOPE_CALL(library, function, __VA_ARGS__))

}  // namespace opscope::device
