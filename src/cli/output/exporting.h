// Writes exports, for `export` and for the flags of `report` and `run` that ask for one.
#pragma once

#include "library/results.h"
#include "os/output_file.h"

namespace opscope::cli {

const write::ExportFormat& export_format_named(std::string_view name);
base::OutputKind export_kind(std::string_view format);

// The run must have been through `make_shareable`. The destination's kind is from `export_kind`.
void export_to(const library::FilteredRun& run, const os::Destination& destination,
               std::optional<model::ggml::Version> ggml_version = {});

}  // namespace opscope::cli
