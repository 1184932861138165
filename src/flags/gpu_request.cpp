#include "flags/gpu_request.h"

#include <algorithm>

#include "os/process.h"

namespace opscope::flags {
namespace {

// The value of the last of these options, also within a script given to a shell, or else that of the variable.
std::optional<std::string> last_setting(const Launch& launch, std::initializer_list<std::string_view> options,
                                        const std::string& variable) {
  const Variables variables = launch.applied_to(os::environment());
  std::optional<std::string> value;
  if (variables.contains(variable)) value = variables.at(variable);
  std::string previous;
  for (const std::string& argument : launch.command) {
    for (const std::string& word : split(argument, ' ')) {
      const size_t equals = word.find('=');
      if (is_among(previous, options)) value = word;
      if (equals != std::string::npos && is_among(word.substr(0, equals), options)) value = word.substr(equals + 1);
      previous = word;
    }
  }
  return value;
}

// llama-bench takes lists, and each of its tests counts.
bool holds_only(const std::string& list, std::initializer_list<std::string_view> words) {
  return std::ranges::all_of(split(list, ','), [&](const std::string& item) { return is_among(item, words); });
}

}  // namespace

GpuRequest gpu_request_of(const Launch& launch) {
  const auto devices = last_setting(launch, {"-dev", "--device"}, "LLAMA_ARG_DEVICE");
  const auto layers = last_setting(launch, {"-ngl", "--gpu-layers", "--n-gpu-layers"}, "LLAMA_ARG_N_GPU_LAYERS");
  if (devices && holds_only(*devices, {"none"})) return GpuRequest::kRefuses;
  if (devices && !holds_only(*devices, {"none", "auto", "BLAS", "CPU"})) return GpuRequest::kAsks;
  if (layers && holds_only(*layers, {"0"})) return GpuRequest::kRefuses;
  if (layers && !holds_only(*layers, {"0", "auto"})) return GpuRequest::kAsks;
  for (const auto& [name, value] : launch.variables) {
    if (name.ends_with("_VISIBLE_DEVICES"))
      return is_among(value, {"", "-1"}) ? GpuRequest::kRefuses : GpuRequest::kAsks;
  }
  return GpuRequest::kNone;
}

}  // namespace opscope::flags
