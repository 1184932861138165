// The types in the signatures of recv, send and shutdown.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opscope::record {

#if defined(_WIN32)
using Socket = intptr_t;
using SocketRoom = int;
using SocketCount = int;
constexpr int kFlagsThatKeepData = 0x2;  // MSG_PEEK
#else
using Socket = int;
using SocketRoom = size_t;
using SocketCount = ptrdiff_t;
constexpr int kFlagsThatKeepData = 0x2 | 0x20;  // MSG_PEEK and MSG_TRUNC
#endif

}  // namespace opscope::record
