#include "device/peak.h"

#include <stdexcept>

namespace opscope::device {

std::vector<model::Roof> measure_roofs(const PeakRequest& request,
                                       const std::function<void(std::string_view what, double done)>& on_progress,
                                       const OnFailure& on_failure) {
  std::vector<model::Roof> roofs;
  const auto attempt = [&](std::string_view what, auto measure) {
    try {
      for (const model::Roof& roof : measure([&](double done) { on_progress(what, done); })) roofs.push_back(roof);
    } catch (const std::runtime_error& error) {
      on_failure("cannot measure " + std::string(what) + " roofs: " + error.what());
    }
  };
  if (request.cpu) attempt("the CPU's", measure_cpu);
  // Cards of one kind share their roofs, whichever API reaches them.
  std::set<std::string> measured;
  for (const DeviceApi& api : kDeviceApis) {
    if (!request.apis.contains(std::string(api.name))) continue;
    attempt(api.name, [&](const Progress& progress) {
      return api.measure([&](const DeviceName& device) {
        const bool wanted = (request.software || !device.is_software) &&
                            (request.devices.empty() || request.devices.contains(device.name)) &&
                            measured.insert(device.name).second;
        if (wanted) progress(0);
        return wanted;
      });
    });
  }
  return roofs;
}

}  // namespace opscope::device
