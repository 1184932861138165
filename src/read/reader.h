// Opens any supported file as a source of traces.
#pragma once

#include <span>
#include <string>

#include "model/source.h"

namespace opscope::read {

struct ReadOptions {
  // About how much memory one piece of a capture takes once it is decoded.
  size_t piece_bytes = size_t{40} << 20;
  // Told the fraction done from time to time, by one thread at a time.
  std::function<void(double)> progress = {};
};

// `path` may be "-" for standard input. Errors name the cause and the next step; those of a capture's contents come
// only when it is read. What is added to the file later is not seen.
model::Source open_file(const std::string& path, const ReadOptions& options = {});
// The bytes must outlive the source.
model::Source open_bytes(std::span<const uint8_t> bytes, const ReadOptions& options = {});

// The whole run as one trace, for bytes that are known to be few.
std::shared_ptr<const model::Trace> read_bytes(std::span<const uint8_t> bytes);

}  // namespace opscope::read
