#include "cli/output/exporting.h"

#include <algorithm>

#include "cli/output/terminal.h"
#include "write/sql/database.h"

namespace opscope::cli {

const write::ExportFormat& export_format_named(std::string_view name) {
  return *std::ranges::find(write::kExportFormats, name, &write::ExportFormat::name);
}

base::OutputKind export_kind(std::string_view format) { return export_format_named(format).kind; }

void export_to(const library::FilteredRun& run, const os::Destination& destination,
               std::optional<model::ggml::Version> ggml_version) {
  const auto is_of_kind = [&](const write::ExportFormat& it) { return it.kind.name == destination.kind.name; };
  os::OutputFile file(destination);
  write::Output output([&](std::string_view text) { file.append(text); });
  output.ggml_version = ggml_version;
  try {
    library::export_as(run, *std::ranges::find_if(write::kExportFormats, is_of_kind), output);
  } catch (const write::ScratchError& error) {
    throw error.within("cannot write " + destination.path);
  }
  file.commit();
  for (const std::string& remark : output.remarks) tell(remark);
}

}  // namespace opscope::cli
