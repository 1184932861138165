// Writes exports, for `export` and for the flags of `report` and `run` that ask for one.
#pragma once

#include <cstdio>

#include "write/export/export.h"

namespace opscope::cli {

const write::ExportFormat& export_format_named(std::string_view name);

// Throws if the export would take the place of the file that it is made from.
void check_export_path(const std::string& path, const std::string& input_path);

// To `console` if the path is `-`. A file is not touched until there is something to put in it.
void export_to(const analyze::Profile& profile, std::string_view format, const std::string& path,
               std::FILE* console = stdout, std::optional<model::ggml::Version> ggml_version = {});

}  // namespace opscope::cli
