// What capturing and replaying both ask of an OpenCL driver. Failures throw.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include <array>
#include <memory>

#include "bundle/bundle.h"
#include "device/vendor_library.h"

namespace opscope::bundle {

class OpenCl : public device::VendorLibrary {
 public:
  explicit OpenCl(std::initializer_list<const char*> names) : VendorLibrary("OpenCL", names) {}

  // In place of the base's, with the error's name.
  void check(std::string_view name, int error) const;

  // `keys` are the arguments of a clGet…Info before the size.
  template <class Value>
  Value ask(const char* function, auto... keys) const {
    Value value{};
    // NOLINTNEXTLINE(bugprone-sizeof-expression)
    check(function, attempt(function, keys..., sizeof(Value), static_cast<void*>(&value), kNoSize));
    return value;
  }
  // Empty if the driver does not know.
  std::string ask_text(const char* function, auto... keys) const {
    size_t size = 0;
    if (attempt(function, keys..., size_t{0}, static_cast<void*>(nullptr), &size) != CL_SUCCESS) return "";
    std::string text(size, '\0');
    check(function, size == 0 ? 0 : attempt(function, keys..., size, static_cast<void*>(text.data()), kNoSize));
    return text.substr(0, text.find('\0'));
  }

  // Waits for it. It goes through a copy, since the host may have no right to read this memory itself.
  std::string read(cl_command_queue queue, cl_mem handle, const Memory& memory) const;

 private:
  static constexpr size_t* kNoSize = nullptr;
};

// All of an image, as reads and writes take it.
std::array<size_t, 3> region_of(const Image& image);
constexpr std::array<size_t, 3> kOrigin{};

}  // namespace opscope::bundle
