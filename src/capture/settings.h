// The environment variables through which the launcher, or a user, instructs the recorder.
#pragma once

namespace opscope::capture {

constexpr const char* kOutputVariable = "OPSCOPE_OUTPUT";
constexpr const char* kRegionVariable = "OPSCOPE_REGION";  // where the launcher's shared memory is
constexpr const char* kGpuModeVariable = "OPSCOPE_GPU";
constexpr const char* kCpuModeVariable = "OPSCOPE_CPU";
constexpr const char* kEveryOpMode = "every-op";  // of the CPU: ops are kept in all graphs, and threads in a sample
constexpr const char* kStepVariable = "OPSCOPE_STEP";
constexpr const char* kVulkanVariable = "OPSCOPE_VULKAN";     // which the layer's manifest names too
constexpr const char* kWindowVariable = "OPSCOPE_WINDOW_NS";  // FROM or FROM:TO, on CLOCK_MONOTONIC
constexpr const char* kTrimmedVariable = "OPSCOPE_TRIMMED";   // the launcher replaces the file from time to time
// For the launcher: nothing is recorded until there is an empty folder of this name, which the writer then removes.
constexpr const char* kStartSignalVariable = "OPSCOPE_START_SIGNAL";
constexpr const char* kCuptiVariable = "OPSCOPE_CUPTI";
constexpr const char* kSegmentVariable = "OPSCOPE_SEGMENT_MS";

// Only the recorder with experiments reads these.
constexpr const char* kNumericsVariable = "OPSCOPE_NUMERICS";
constexpr const char* kDumpVariable = "OPSCOPE_DUMP";
constexpr const char* kDumpFolderVariable = "OPSCOPE_DUMP_FOLDER";
constexpr const char* kDumpFormatVariable = "OPSCOPE_DUMP_FORMAT";
constexpr const char* kRoutesVariable = "OPSCOPE_Q4_ROUTES";
constexpr const char* kKernelsVariable = "OPSCOPE_CAPTURE_KERNELS";
constexpr const char* kBundleVariable = "OPSCOPE_BUNDLE";
constexpr const char* kReplayVariable = "OPSCOPE_REPLAY";
constexpr const char* kReplayTextsVariable = "OPSCOPE_REPLAY_TEXTS";
constexpr const char* kReplayCheckVariable = "OPSCOPE_REPLAY_CHECK";

}  // namespace opscope::capture
