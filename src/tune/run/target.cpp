#include "tune/run/target.h"

#include <fmt/format.h>

#include <filesystem>
#include <fstream>

#include "os/process.h"
#include "privacy/quoting.h"
#include "table/units.h"

namespace opscope::tune {
namespace {

namespace fs = std::filesystem;

std::optional<fs::file_time_type> written_at(const std::string& path) {
  std::error_code missing;
  const fs::file_time_type time = fs::last_write_time(path, missing);
  return missing ? std::nullopt : std::optional(time);
}

class LocalTarget : public Target {
 public:
  LocalTarget(const std::string& scratch, launch::StopRequests& requests)
      : output_path_(scratch + "/output"), error_path_(scratch + "/errors"), requests_(requests) {}

  Execution execute(const Job& job) override {
    const WrittenFiles products(job.products);
    Execution execution;
    {
      launch::Supervised process(
          {job.launch.command, job.launch.applied_to(os::environment()), "", output_path_, error_path_}, requests_);
      set_ending(execution, process.wait(job.timeout_ns), job.timeout_ns);
    }
    requests_.throw_if_requested();
    execution.output = read_log(output_path_);
    execution.errors = read_log(error_path_);
    execution.products = products.paths();
    return execution;
  }

  bool is_local() const override { return true; }

 private:
  std::string output_path_;
  std::string error_path_;
  launch::StopRequests& requests_;
};

}  // namespace

WrittenFiles::WrittenFiles(const std::vector<Product>& products) {
  for (const Product& product : products) before_.emplace_back(product.path, written_at(product.path));
}

flags::Words WrittenFiles::paths() const {
  flags::Words written;
  for (const auto& [path, before] : before_) {
    const auto now = written_at(path);
    written.push_back(now && now != before ? path : "");
  }
  return written;
}

std::string Target::ask(const flags::Launch& launch) {
  const Execution execution = execute({launch, 120 * kSecondNs});
  return execution.failure_id == "timeout" ? "" : execution.output + execution.errors;
}

std::unique_ptr<Target> local_target(const std::string& scratch, launch::StopRequests& requests) {
  return std::make_unique<LocalTarget>(scratch, requests);
}

void set_ending(Execution& execution, const std::optional<launch::Ending>& ending, int64_t timeout_ns) {
  if (!ending) {
    execution.failure_id = "timeout";
    execution.failure =
        "it had not finished after " + table::format_time(static_cast<double>(timeout_ns)) + ", and was stopped";
    return;
  }
  execution.wall_ns = ending->wall_ns;
  if (ending->peak_resident_bytes > 0) execution.peak_resident_bytes = ending->peak_resident_bytes;
  if (ending->killed_by != 0) {
    execution.failure_id = "died";
    execution.failure =
        fmt::format("it died of signal {} ({})", ending->killed_by, os::describe_signal(ending->killed_by));
  } else if (ending->status < 0) {
    // That is how Windows tells of a crash, as in 0xC0000005.
    execution.failure_id = "died";
    execution.failure = fmt::format("it died with status 0x{:X}", static_cast<uint32_t>(ending->status));
  } else if (ending->status != 0) {
    execution.failure_id = "exit-status";
    execution.failure = fmt::format("it ended with status {}", ending->status);
  }
}

std::string read_log(const std::string& path) {
  constexpr std::streamoff kEndBytes = std::streamoff{128} << 20;
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  const std::streamoff size = std::max<std::streamoff>(file.tellg(), 0);
  std::string text(static_cast<size_t>(std::min(size, 2 * kEndBytes)), '\0');
  const std::streamoff head = std::min(size, kEndBytes);
  const std::streamoff tail = static_cast<std::streamoff>(text.size()) - head;
  file.seekg(0).read(text.data(), head);
  file.seekg(size - tail).read(text.data() + head, tail);
  return text;
}

std::string last_line(std::string_view text) {
  constexpr size_t kMaxBytes = 16 << 10;
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  return std::string(text.substr(text.find_last_of("\r\n") + 1, kMaxBytes));
}

std::string quotable_last_line(std::string_view text, const flags::Words& hidden_values) {
  constexpr size_t kQuotedBytes = 200;
  return privacy::quotable(last_line(text), kQuotedBytes, hidden_values);
}

}  // namespace opscope::tune
