// The options that `run` and `report` share, and the making of the report from them.
#pragma once

#include <cstdio>
#include <map>

#include "cli/options/reading.h"
#include "cli/options/roofs.h"
#include "library/results.h"
#include "os/output_file.h"

namespace opscope::cli {

// Without the forms that only a report of one run has.
Option format_option(std::string& format);
std::string render(const table::Report& report, const std::string& format, std::FILE* stream);

// To standard output. CSV has no place for the notes, which then go to standard error.
void print_report(const table::Report& report, const std::string& format);

class Reporting {
 public:
  std::vector<Option> options();
  // Those of the Python tool that goes with llama.cpp's cross-backend profiler.
  std::vector<Option> profiler_options();
  Option rpc_servers_argument() { return reading_.rpc_servers_argument(); }
  // Throws if a value is malformed or an output cannot be written, so that `run` can say so before it starts the
  // program.
  void check();
  // Given the machine where the capture was just recorded, it first measures the roofs that this lacks.
  void report(const std::string& path, std::FILE* stream, const std::optional<RoofSite>& site = {}) const;
  bool is_for_people() const { return format_ == "text"; }

 private:
  void save_shareable_outputs(library::FilteredRun& run) const;

  std::string by_;
  std::string format_ = "text";
  std::string top_;
  std::map<std::string, bool> sections_;
  bool all_ = false;
  ReadingFlags reading_;
  std::string page_path_;
  std::string page_spans_;
  std::string top_ops_;
  std::string top_kernels_;
  std::string chrome_path_;
  std::string ops_path_;

  std::optional<os::Destination> page_;
  std::vector<os::Destination> exports_;
  library::OpenOptions open_options_;
  analyze::ReportOptions report_options_;
};

}  // namespace opscope::cli
