// What the readers refuse. docs/import.md states these.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opscope::read::limit {

// A format is recognised by this much of a file, so that a wrong one of any size is refused at once.
constexpr size_t kProbeBytes = size_t{2} << 20;
// A log has no header, and may hold much else before its first timing.
constexpr size_t kLogPreambleBytes = size_t{64} << 20;
// Of a line of text, and of one JSON record.
constexpr size_t kLineBytes = size_t{16} << 20;
constexpr size_t kNesting = 64;
constexpr size_t kStackFrames = 4096;
constexpr size_t kTracks = 65'535;

// Real profiles shrink to no less than a hundredth.
constexpr uint64_t kUnpackedBytes = uint64_t{16} << 30;
constexpr uint64_t kUnpackedRatio = 500;
constexpr uint64_t kUnpackedFreeBytes = uint64_t{64} << 20;

// These keep every sum within 64 bits.
constexpr int64_t kDurationNs = 10'000'000'000'000'000;
constexpr int64_t kClockNs = 4'000'000'000'000'000'000;
constexpr int64_t kCount = int64_t{1} << 40;

}  // namespace opscope::read::limit
