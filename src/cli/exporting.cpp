#include "cli/exporting.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <memory>

#include "cli/terminal.h"

namespace opscope::cli {

const write::ExportFormat& export_format_named(std::string_view name) {
  return *std::ranges::find(write::kExportFormats, name, &write::ExportFormat::name);
}

void check_export_path(const std::string& path, const std::string& input_path) {
  std::error_code ignored;
  if (path != "-" && std::filesystem::equivalent(path, input_path, ignored))
    throw std::runtime_error(path + " is the file being read; name another to write");
}

void export_to(const analyze::Profile& profile, std::string_view format, const std::string& path, std::FILE* console,
               std::optional<model::ggml::Version> ggml_version) {
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(nullptr, std::fclose);
  const auto fail = [&] { return std::runtime_error(fmt::format("cannot write {}: {}", path, std::strerror(errno))); };
  write::Output output([&](std::string_view text) {
    if (path == "-") return print(console, text);
    if (!file) file.reset(std::fopen(path.c_str(), "wb"));
    if (!file || std::fwrite(text.data(), 1, text.size(), file.get()) != text.size()) throw fail();
  });
  output.ggml_version = ggml_version;
  export_format_named(format).write(profile, output);
  output.flush();
  if (file && std::fclose(file.release()) != 0) throw fail();

  if (const std::string& why = profile.trace.run.why_incomplete; !why.empty()) tell("the export is incomplete: " + why);
  for (const std::string& remark : output.remarks) tell(remark);
}

}  // namespace opscope::cli
