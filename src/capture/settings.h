// The environment variables through which the launcher, or a user, instructs the recorder.
#pragma once

namespace opscope::capture {

constexpr const char* kOutputVariable = "OPSCOPE_OUTPUT";
constexpr const char* kGpuModeVariable = "OPSCOPE_GPU";
constexpr const char* kStepVariable = "OPSCOPE_STEP";
constexpr const char* kVulkanVariable = "OPSCOPE_VULKAN";     // which the layer's manifest names too
constexpr const char* kWindowVariable = "OPSCOPE_WINDOW_NS";  // FROM or FROM:TO, on CLOCK_MONOTONIC
constexpr const char* kTrimmedVariable = "OPSCOPE_TRIMMED";   // the launcher replaces the file from time to time
constexpr const char* kCuptiVariable = "OPSCOPE_CUPTI";
constexpr const char* kSegmentVariable = "OPSCOPE_SEGMENT_MS";

}  // namespace opscope::capture
