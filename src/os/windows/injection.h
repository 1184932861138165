// Has a process that was started suspended load the recorder. The launcher does that to the program, and the recorder
// to that program's children.
#pragma once

#include <windows.h>

#include <cstdint>
#include <string>

namespace opscope::os {

enum class Injection : uint8_t { kDone, kOtherProcessor, kRefused };

// The process loads the library on its main thread, after the DLLs that it imports and before its own code runs. It
// also gets a copy of `kept_handle`, which it then holds for as long as it lives. If this fails, the process runs as if
// nothing had been tried.
Injection load_at_start(const PROCESS_INFORMATION& process, const std::wstring& library, HANDLE kept_handle);

}  // namespace opscope::os
