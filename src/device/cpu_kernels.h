// Loops that keep one core as busy as it can be, in the best instructions that it has.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace opscope::device {

struct ArithmeticLoop {
  std::string_view kind;
  void (*run)(uint64_t rounds);
  double operations_per_round;
};

// A kind may have several candidates; the fastest is the roof.
std::vector<ArithmeticLoop> arithmetic_loops();

constexpr size_t kReadGranuleBytes = 4096;

// Reads every byte. `memory` and `bytes` are multiples of the granule. Several streams at once keep more loads in
// flight.
void read_memory(const char* memory, size_t bytes, size_t streams);

}  // namespace opscope::device
