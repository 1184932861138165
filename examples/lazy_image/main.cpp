// Runs a camera-like pipeline on synthetic frames, checks each result, and prints the runtime's own counters as JSON.
//
//   opscope run --all -- lazy_image [FRAMES] [--no-fusion]
#include <opscope/opscope.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "counters.h"
#include "runtime.h"

namespace {

using Bytes = std::vector<uint8_t>;

constexpr uint64_t kHeight = 480;
constexpr uint64_t kWidth = 640;
constexpr uint64_t kTop = 80;
constexpr uint64_t kLeft = 120;
constexpr uint64_t kCropHeight = 320;
constexpr uint64_t kCropWidth = 400;
constexpr int kBrighter = 20;

// The green plane of the middle of the frame, brightened and put through a tone curve.
Bytes process(lazy::Runtime& runtime, const Bytes& frame, const Bytes& curve) {
  lazy::Node* image = runtime.input("frame", {kHeight, kWidth, 3}, frame.data());
  image = runtime.brightness(image, kBrighter);
  image = runtime.lookup(image, runtime.input("curve", {1, 1, curve.size()}, curve.data()));
  image = runtime.slice(image, {kTop, kLeft, 0}, {kCropHeight, kCropWidth, 3});
  image = runtime.permute(image, {2, 0, 1});
  image = runtime.slice(image, {1, 0, 0}, {1, kCropHeight, kCropWidth});
  image = runtime.reshape(image, {kCropHeight, kCropWidth, 1});
  image = runtime.cast(image, lazy::Dtype::kUint16);
  return runtime.read(runtime.cast(image, lazy::Dtype::kUint8));
}

Bytes process_plainly(const Bytes& frame, const Bytes& curve) {
  Bytes plane;
  for (uint64_t y = kTop; y < kTop + kCropHeight; ++y) {
    for (uint64_t x = kLeft; x < kLeft + kCropWidth; ++x)
      plane.push_back(curve[std::min(frame[(y * kWidth + x) * 3 + 1] + kBrighter, 255)]);
  }
  return plane;
}

void run(int frames, bool fuses) {
  Bytes frame(kHeight * kWidth * 3);
  Bytes curve(256);
  for (size_t i = 0; i < frame.size(); ++i) frame[i] = static_cast<uint8_t>(i * 2654435761U >> 24);
  for (size_t i = 0; i < curve.size(); ++i) curve[i] = static_cast<uint8_t>(i * i / 255);
  const Bytes expected = process_plainly(frame, curve);

  lazy::Runtime runtime(fuses);
  const auto next_frame = [&] {
    OPSCOPE_TASK("frame");
    if (process(runtime, frame, curve) != expected) throw std::runtime_error("the result is wrong");
  };
  {
    OPSCOPE_PHASE("first frame");
    next_frame();
  }
  OPSCOPE_PHASE("steady");
  for (int i = 1; i < frames; ++i) next_frame();
}

}  // namespace

int main(int count, char** arguments) try {
  int frames = 20;
  bool fuses = true;
  for (int i = 1; i < count; ++i) {
    if (std::string(arguments[i]) == "--no-fusion") {
      fuses = false;
    } else if (frames = static_cast<int>(std::strtol(arguments[i], nullptr, 10)); frames < 1) {
      throw std::runtime_error("usage: lazy_image [FRAMES] [--no-fusion]");
    }
  }
  run(frames, fuses);
  std::string json;
  for (const auto& [name, value] : lazy::counters)
    json += (json.empty() ? "{\"" : ", \"") + name + "\": " + std::to_string(value);
  std::puts((json + "}").c_str());
} catch (const std::exception& error) {
  std::fprintf(stderr, "lazy_image: %s\n", error.what());
  return 1;
}
