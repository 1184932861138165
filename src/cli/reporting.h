// The options that `run` and `report` share, and the making of the report from them.
#pragma once

#include <cstdio>
#include <map>

#include "analyze/diff/diff.h"
#include "cli/command.h"
#include "os/output_file.h"

namespace opscope::cli {

// Chooses part of a run.
struct FilterFlags {
  std::vector<std::string> phases;
  std::vector<std::string> contexts;
  std::string from;
  std::string to;
  std::string name;
  std::string backend;

  std::vector<Option> options();
  analyze::Filter parse() const;
};

// Without the forms that only a report of one run has.
Option format_option(std::string& format);
Option roof_option(std::vector<std::string>& roofs);
model::Trace read_showing_progress(const std::string& path);
analyze::DiffInput read_with_timeline(const std::string& path);
// For a page or an export: its name and its trace hold no folder, user or host.
analyze::DiffInput read_for_sharing(const std::string& path);
// Throws if the filter names a context or a phase that the file at `path` does not have.
void check_filter(const analyze::Filter& filter, const model::Trace& trace, const analyze::Timeline& timeline,
                  const std::string& path);
std::string render(const analyze::Report& report, const std::string& format, std::FILE* stream);

class Reporting {
 public:
  std::vector<Option> options();
  // Those of the Python tool that goes with llama.cpp's cross-backend profiler.
  std::vector<Option> profiler_options();
  // Throws if a value is malformed or an output cannot be written, so that `run` can say so before it starts the
  // program.
  void check();
  void report(model::Trace trace, const std::string& path, std::FILE* stream) const;
  bool is_for_people() const { return format_ == "text"; }

 private:
  void save_shareable_outputs(model::Trace& trace, const std::string& path) const;

  std::string by_;
  std::string format_ = "text";
  std::string top_;
  std::vector<std::string> roof_arguments_;
  std::map<std::string, bool> sections_;
  bool all_ = false;
  FilterFlags filter_flags_;
  std::string page_path_;
  std::string page_spans_;
  std::string top_ops_;
  std::string top_kernels_;
  std::string chrome_path_;
  std::string ops_path_;

  std::optional<os::Destination> page_;
  std::vector<os::Destination> exports_;
  std::vector<model::Roof> roofs_;
  analyze::Filter filter_;
  analyze::ReportOptions report_options_;
};

}  // namespace opscope::cli
