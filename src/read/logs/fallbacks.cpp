// Lines by which any of ggml's programs admits to running elsewhere than it was told to, or to a crash, and the devices
// that it names.
#include <fmt/format.h>

#include <algorithm>

#include "privacy/quoting.h"
#include "read/logs/log_reader.h"

namespace opscope::read {
namespace {

constexpr size_t kQuotedBytes = 240;

// In lower case.
constexpr std::array kNoGpuFound = {"no usable gpu found",
                                    "not compiled with gpu offload support",
                                    "failed to initialize cuda",
                                    "failed to initialize rocm",
                                    "failed to initialize musa",
                                    "ggml_vulkan: no devices found",
                                    "ggml_opencl: platform ids not available",
                                    "ggml_backend_metal_init() failed"};
constexpr std::array kFallingBack = {"falling back to", "fall back to", "fallback to", "falls back to", "fell back to"};
constexpr std::array kSlowerBackends = {"ggml", "cpu", "the cpu", "the default device", "host"};

// A model's own output is in the same log, and may say anything.
bool is_message(std::string_view line) {
  const std::string_view first = Cursor(line).word();
  const bool is_transcript = contains(line, " --> ");
  return (first.starts_with('[') || first.ends_with(':')) && !is_transcript;
}

bool falls_back(std::string_view lower) {
  return std::ranges::any_of(kFallingBack, [&](const char* phrase) {
    Cursor cursor(lower);
    return cursor.seek(phrase) && std::ranges::any_of(kSlowerBackends, [&](auto name) {
             Cursor after = cursor;
             return after.skip(name) && (after.rest().empty() || after.rest()[0] < 'a' || after.rest()[0] > 'z');
           });
  });
}

bool tells_of_a_crash(std::string_view line) {
  return line.starts_with(model::warning::kFailedRunLine) || line == "Segmentation fault" || line == "Killed" ||
         contains(line, " (core dumped)") || (contains(line, ": GGML_ASSERT(") && line.ends_with("failed"));
}

class FallbackReader : public LogReader {
 public:
  using LogReader::LogReader;

  void take(std::string_view line) override {
    take_device(line);
    if (tells_of_a_crash(line))
      importer_.mark_unfinished(
          fmt::format("line {} says `{}`", importer_.line_number, privacy::quotable(line, kQuotedBytes)));
    if (!is_message(line) || line.starts_with("ggml-hex:")) return;
    const std::string lower = lower_case(line);
    const bool found_no_gpu = std::ranges::any_of(kNoGpuFound, [&](auto text) { return contains(lower, text); });
    if (found_no_gpu || falls_back(lower) || contains(lower, "failed to load core ml model")) {
      const std::string quoted = privacy::quotable(line, kQuotedBytes);
      remember_fallback(quoted, found_no_gpu);
      importer_.warn(
          {std::string(model::warning::kBackendFallback),
           fmt::format("The program fell back to another backend and carried on. Line {}: `{}`.", importer_.line_number,
                       quoted),
           "These are not the times of the backend that was asked for. Remove the cause, then measure again."});
    }
    if (contains(line, "Flash Attention tensor is assigned to device")) {
      importer_.warn({"flash-attention-unsupported",
                      fmt::format("The device has no flash attention for this model. Line {}: `{}`.",
                                  importer_.line_number, privacy::quotable(line, kQuotedBytes)),
                      "Long contexts will be slower. Try a newer build or another KV type."});
    }
    Cursor offload(line);
    const auto placed = offload.seek(": offloaded ") ? offload.integer() : std::nullopt;
    const auto layers = offload.skip("/") ? offload.integer() : std::nullopt;
    if (placed && layers && *placed > 0 && *placed < *layers && offload.skip("layers to GPU")) {
      importer_.warn({"partial-offload",
                      fmt::format("Only {} of {} layers are on the GPU; the CPU computes the rest.", *placed, *layers),
                      "If the device has room, raise -ngl."});
    }
  }

 private:
  void remember_fallback(const std::string& line, bool found_no_gpu) {
    constexpr size_t kMostLines = 64;
    std::string kind = line;
    std::erase_if(kind, [](char c) { return c >= '0' && c <= '9'; });
    using Kind = model::Caveat::Kind;
    if (importer_.trace.run.caveats.size() < kMostLines)
      importer_.trace.run.add_caveat({kind, line, "", 0, found_no_gpu ? Kind::kNoGpu : Kind::kFallback});
  }

  void add_device(std::string_view backend, std::string_view description) {
    constexpr size_t kMostDevices = 64;
    std::vector<model::Device>& devices = importer_.trace.run.devices;
    description = trim(description.substr(0, kQuotedBytes));
    if (devices.size() < kMostDevices && std::ranges::count(devices, description, &model::Device::description) == 0)
      devices.push_back({std::string(backend), std::string(description)});
  }

  void take_device(std::string_view line) {
    Cursor cursor(line);
    const auto up_to = [&](std::string_view end) { return cursor.rest().substr(0, cursor.rest().find(end)); };
    if (cursor.skip("ggml_vulkan: # =")) {
      add_device("Vulkan", up_to("|"));
    } else if (cursor.skip("Device #:") && (contains(line, "compute capability") || contains(line, "VMM:"))) {
      add_device("GPU", up_to(","));
    } else if (cursor.seek("ggml_opencl: default device: '") || cursor.seek("ggml_opencl: device: '")) {
      add_device("OpenCL", up_to("'"));
    }
  }
};

}  // namespace

std::unique_ptr<LogReader> fallback_reader(Importer& importer) { return std::make_unique<FallbackReader>(importer); }

}  // namespace opscope::read
