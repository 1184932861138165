// Functions of a library that is opened at run time.
#pragma once

#include "record/cuda/abi.h"
#include "record/os/loader.h"

namespace opscope::record::cuda {

// One that the library lacks fails when called, like any other error.
template <class... Arguments>
class VendorFunction {
 public:
  static constexpr abi::Result kMissing = -1;

  VendorFunction(void* library, const char* name)
      : function_(reinterpret_cast<abi::Result (*)(Arguments...)>(find_function(library, name))) {}

  bool exists() const { return function_ != nullptr; }
  abi::Result result(Arguments... arguments) const { return function_ ? function_(arguments...) : kMissing; }
  bool operator()(Arguments... arguments) const { return result(arguments...) == abi::kSuccess; }

 private:
  abi::Result (*function_)(Arguments...);
};

}  // namespace opscope::record::cuda
