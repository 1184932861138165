// The forms in which a whole run can be written, for other tools to open.
#pragma once

#include <functional>

#include "analyze/summing/filtered_run.h"
#include "base/output_kinds.h"
#include "model/ggml_ids.h"

namespace opscope::write {

// Where an export goes, a part at a time.
class Output {
 public:
  explicit Output(std::function<void(std::string_view)> sink) : sink_(std::move(sink)) {}

  // Writers append to `text`, and call this from time to time.
  void flush_if_large() {
    constexpr size_t kLargeBytes = size_t{1} << 20;
    if (text.size() >= kLargeBytes) flush();
  }
  void flush() {
    sink_(text);
    text.clear();
  }

  std::string text;
  std::vector<std::string> remarks;                  // for the user: what was left out or assumed
  std::optional<model::ggml::Version> ggml_version;  // that an op list is for, if not the recorded one

 private:
  std::function<void(std::string_view)> sink_;
};

// Formats that have a line for every op read the run a second time.
struct Exported {
  const analyze::FilteredRun& run;
  const analyze::Profile& profile;
};

// Each throws, before it writes anything, if the run lacks what the format needs.
void to_perfetto(const Exported& exported, Output& output);
void to_chrome(const Exported& exported, Output& output);
void to_folded_stacks(const Exported& exported, Output& output);
void to_ggml_json(const Exported& exported, Output& output);
void to_ggml_text(const Exported& exported, Output& output);
void to_ggml_summary(const Exported& exported, Output& output);
void to_op_list(const Exported& exported, Output& output);
void to_sqlite(const Exported& exported, Output& output);

struct ExportFormat {
  std::string_view name;
  std::string_view suffix;
  void (*write)(const Exported&, Output&);
  base::OutputKind kind;
  bool is_binary = false;
  analyze::Wanted wanted = {};  // of its profile
};

inline constexpr std::array kExportFormats = {
    ExportFormat{"perfetto", ".pftrace", to_perfetto, {"Perfetto trace"}, true, {.all_requests = true}},
    ExportFormat{"chrome",
                 ".trace.json",
                 to_chrome,
                 {"Chrome trace", "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{\"ph\":\"M\",\"pid\":"},
                 false,
                 {.all_requests = true}},
    ExportFormat{"folded", ".folded", to_folded_stacks, {"export of folded stacks"}, false, {.nested_stacks = true}},
    ExportFormat{"ggml-json", ".ggml.json", to_ggml_json, {"JSON profile"}},
    ExportFormat{"ggml-text", ".ggml.txt", to_ggml_text, {"text profile"}},
    ExportFormat{"ggml-summary", ".summary.txt", to_ggml_summary, {"profile summary"}},
    ExportFormat{"ops", ".ops.txt", to_op_list, {"op list"}},
    ExportFormat{"sqlite", ".sqlite", to_sqlite, {"database"}, true, {.all_requests = true}},
};

// Throws if the run has only totals. Remarks on what a timeline of it leaves out.
void require_timeline(const analyze::Profile& profile, Output& output);

// With its quotes.
std::string json_string(std::string_view text);

}  // namespace opscope::write
