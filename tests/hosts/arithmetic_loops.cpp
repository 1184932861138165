// Runs each of the loops that `peak` would time on this processor, and prints its kind and operations a round.
#include <iostream>

#include "device/cpu_kernels.h"

int main() {
  for (const opscope::device::ArithmeticLoop& loop : opscope::device::arithmetic_loops()) {
    loop.run(100);
    std::cout << loop.kind << ' ' << loop.operations_per_round << '\n';
  }
}
