// Where programs run: here, or on a device behind a command prefix such as `adb shell`.
#pragma once

#include <filesystem>
#include <memory>

#include "flags/launch.h"
#include "launch/supervised.h"

namespace opscope::tune {

using launch::kSecondNs;

constexpr size_t kMaxProductBytes = size_t{2} << 30;

// A file that the program writes.
struct Product {
  std::string path;
  std::string copy;  // where to bring it, if it is on another device
};

struct Job {
  flags::Launch launch;
  int64_t timeout_ns = 0;
  std::vector<Product> products = {};
  bool measures_memory = false;
  std::string start_signal = {};  // for a server that is recorded only once it is warm
};

struct Execution {
  std::string failure_id;  // `timeout`, `died` or `exit-status`; empty if it ended with 0
  std::string failure;
  std::optional<int64_t> wall_ns;
  std::optional<int64_t> peak_resident_bytes;
  std::string output;
  std::string errors;
  flags::Words products;  // each one's path on this machine; empty if this run did not write it
};

// Runs throw launch::StartError when they are interrupted, once the program has been stopped.
class Target {
 public:
  virtual ~Target() = default;
  virtual Execution execute(const Job& job) = 0;
  virtual bool is_local() const = 0;

  // All that a short command prints, such as `--help`; empty if it hangs.
  std::string ask(const flags::Launch& launch);
};

// Both keep their working files in `scratch`.
std::unique_ptr<Target> local_target(const std::string& scratch, launch::StopRequests& requests);
std::unique_ptr<Target> remote_target(const flags::Words& prefix, const std::string& directory,
                                      const std::string& scratch, launch::StopRequests& requests);

// Tells which of a job's products on this machine have been written since it was made.
class WrittenFiles {
 public:
  explicit WrittenFiles(const std::vector<Product>& products);
  // As in an `Execution`.
  flags::Words paths() const;

 private:
  std::vector<std::pair<std::string, std::optional<std::filesystem::file_time_type>>> before_;
};

// For the targets. No ending means that the time ran out.
void set_ending(Execution& execution, const std::optional<launch::Ending>& ending, int64_t timeout_ns);
// Its start and its end, if it is very long.
std::string read_log(const std::string& path);
std::string last_line(std::string_view text);
std::string quotable_last_line(std::string_view text, const flags::Words& hidden_values = {});

}  // namespace opscope::tune
