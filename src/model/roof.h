// A measured limit of the hardware.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace opscope::model {

namespace roof {
// In bytes a second.
constexpr std::string_view kMemory = "memory";
constexpr std::string_view kCache = "cache";
constexpr std::string_view kHostToDevice = "h2d";
constexpr std::string_view kDeviceToHost = "d2h";
// In operations a second; a multiply and an add are two.
constexpr std::string_view kF32 = "f32";
constexpr std::string_view kTf32 = "tf32";
constexpr std::string_view kF16 = "f16";
constexpr std::string_view kInt8 = "int8";
}  // namespace roof

struct Roof {
  std::string device;  // CPU, or a backend's name or description
  std::string kind;
  double per_second = 0;
  int64_t threads = 0;     // 0: however many are in use
  int64_t size_bytes = 0;  // of a cache

  bool is_bandwidth() const;
  bool operator==(const Roof&) const = default;
};

// One line of the form `CPU:memory=41.5,threads=2`, in GB/s or GFLOP/s: how roofs are stored, and given by users.
std::string format_roof(const Roof& roof);
std::optional<Roof> parse_roof(std::string_view text);

}  // namespace opscope::model
