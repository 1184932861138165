// Runs a program in a fresh process, and measures it.
#pragma once

#include "flags/disclosure.h"
#include "launch/recording.h"
#include "os/files.h"
#include "tune/load/load_runner.h"
#include "tune/run/measurement.h"
#include "tune/run/target.h"

namespace opscope::tune {

struct RunSettings {
  flags::Words prefix;  // empty to run here
  std::string directory;
  flags::Words fetches;  // paths on the device
  std::string keep;      // the folder for each run's log and files; if empty, fetched files go to the current one
  int64_t cooldown_ns = 0;
  std::optional<int64_t> timeout_ns;
  bool record = false;
};

class Runner {
 public:
  // `disclosure` and `registry` must outlive it. A folder for `keep` must have been opened before the first run.
  Runner(RunSettings settings, flags::GateSpec gate, const flags::Disclosure& disclosure,
         const flags::Registry& registry, std::function<void(const std::string&)> tell);

  // `name` is also that of its files, where those are kept.
  Measurement measure(const flags::Launch& launch, const std::string& name, int64_t default_timeout_ns,
                      bool record = false);
  void set_reference(const std::string& path) { reference_ = read_output(path); }
  // Whether the phase is one that only the recorder can tell for this program.
  bool needs_recorder(const std::string& phase, const flags::Words& command) const;
  bool limits_memory() const;
  // Runs another launch for its peak memory alone, which counts as the measurement's if it is larger.
  void add_memory_of(const flags::Launch& launch, int64_t timeout_ns, Measurement& measurement);

  // Without what is private in the launch that printed it.
  std::string quote_last_line(std::string_view output, const flags::Launch& launch) const;

  // Null unless the gate has a load.
  LoadRunner* load() { return load_ ? &*load_ : nullptr; }
  Target& target() { return *target_; }
  const RunSettings& settings() const { return settings_; }

 private:
  std::string place_for(const std::string& run, const std::string& path) const;
  void deliver(const std::string& run, const Product& product, const std::string& path);
  void read_products(const Job& job, const Execution& execution, Measurement& measurement);

  RunSettings settings_;
  flags::GateSpec gate_;
  const flags::Disclosure& disclosure_;
  const flags::Registry& registry_;
  std::function<void(const std::string&)> tell_;
  std::set<std::string> other_names_told_;
  std::optional<Output> reference_;
  launch::StopRequests requests_;
  os::TemporaryDirectory scratch_;
  std::unique_ptr<Target> target_;
  std::optional<LoadRunner> load_;
  bool has_run_ = false;
};

}  // namespace opscope::tune
