// Owns a handle of Windows.
#pragma once

#include <windows.h>

#include <memory>

namespace opscope::os {

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, HandleCloser>;

// Some functions fail with null, and others with INVALID_HANDLE_VALUE. This is null for both.
inline Handle own(HANDLE handle) { return Handle(handle == INVALID_HANDLE_VALUE ? nullptr : handle); }

}  // namespace opscope::os
