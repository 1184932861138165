#include "observe/observer.h"

#include <sys/resource.h>

#include <thread>

#include "observe/library_notes.h"
#include "observe/linux/sensor_watch.h"
#include "observe/linux/stack_sampler.h"

namespace opscope::observe {
namespace {

void allow_many_descriptors() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void watch_stacks(const drain::Region& region, const launch::SendObserved& send, bool is_dense) {
  allow_many_descriptors();
  for (std::map<uint64_t, std::unique_ptr<StackSampler>> samplers;;
       std::this_thread::sleep_for(StackSampler::pause(is_dense))) {
    follow_processes(region, samplers, [&](const drain::ProcessSlot& slot) {
      return std::make_unique<StackSampler>(slot, send, is_dense);
    });
    for (auto& [key, sampler] : samplers) sampler->work();
  }
}

std::vector<std::filesystem::path> ggml_libraries_of(pid_t pid) {
  std::vector<std::filesystem::path> paths;
  for (const launch::Mapping& mapping : launch::mappings_of(pid)) {
    if (mapping.file_name().starts_with("libggml") &&
        std::ranges::count(paths, std::filesystem::path(mapping.path)) == 0 && launch::can_see(pid, mapping.path))
      paths.emplace_back(mapping.path);
  }
  return paths;
}

}  // namespace

launch::Observer make_observer(const Settings& settings) {
  using launch::Stacks;
  launch::Observer observer;
  observer.stacks = settings.stacks;
  observer.on_process = [folder = settings.library_notes](uint32_t pid, uint64_t process_key) {
    note_libraries(folder, process_key, ggml_libraries_of(static_cast<pid_t>(pid)));
  };
  if (settings.stacks == Stacks::kOff && !settings.reads_sensors) return observer;
  observer.watch = [settings](const drain::Region& region, const launch::SendObserved& send) {
    if (settings.stacks == Stacks::kOff) return watch_sensors(region, send);
    // A call into NVML can take a second, in which the rings would overflow.
    if (settings.reads_sensors) std::thread(watch_sensors, std::cref(region), send).detach();
    watch_stacks(region, send, settings.stacks == Stacks::kDense);
  };
  return observer;
}

}  // namespace opscope::observe
