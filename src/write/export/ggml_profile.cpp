#include "write/export/ggml_profile.h"

namespace opscope::write {

std::vector<ProfilerBackend> profiler_backends(const analyze::Profile& profile) {
  const model::Strings& strings = profile.catalog.strings;
  std::vector<ProfilerBackend> backends;
  const auto add = [&](model::StringId name, bool on_device) {
    if (id_of(backends, strings[name]) == backends.size()) backends.push_back({strings[name], on_device});
  };
  for (const analyze::OpTotal& total : profile.totals) add(profile.group_of(total).backend, total.on_device);
  for (const analyze::CopyTotal& total : profile.copies)
    add(total.copy.backend,
        total.copy.direction != model::Direction::kHostToHost && strings[total.copy.backend] != "CPU");
  std::ranges::stable_sort(backends, {},
                           [](const ProfilerBackend& it) { return std::pair(!it.on_device, it.name == "CPU"); });
  return backends;
}

size_t id_of(const std::vector<ProfilerBackend>& backends, const std::string& name) {
  return static_cast<size_t>(std::ranges::find(backends, name, &ProfilerBackend::name) - backends.begin());
}

std::array<int64_t, 4> strides_of(const model::Tensor& tensor) {
  std::array<int64_t, 4> strides = tensor.strides;
  if (strides[0] == 0) strides[0] = tensor.block_bytes;
  for (size_t axis = 1; axis < strides.size(); ++axis) {
    const int64_t blocks = tensor.shape[axis - 1] / (axis == 1 ? tensor.block_elements : 1);
    const double span = static_cast<double>(strides[axis - 1]) * static_cast<double>(blocks);
    if (strides[axis] == 0) strides[axis] = static_cast<int64_t>(std::clamp(span, 0.0, 9e18));
  }
  return strides;
}

}  // namespace opscope::write
