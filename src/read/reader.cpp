#include "read/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>

#include "base/error.h"
#include "read/capture/capture_reader.h"
#include "read/declared/event_csv.h"
#include "read/input/limits.h"
#include "read/logs/log_reader.h"
#include "read/traces/traces.h"

namespace opscope::read {
namespace {

// A format of text. `start` says where in the head it begins, if this is such a file.
struct Format {
  std::optional<size_t> (*start)(std::string_view head);
  model::Trace (*read)(Input& input);
};

template <bool (*kMatches)(std::string_view)>
std::optional<size_t> json_start(std::string_view head) {
  const std::optional<size_t> start = find_json(head);
  return start && kMatches(head.substr(*start)) ? start : std::nullopt;
}

template <void (*kRead)(Input&, Importer&)>
model::Trace import_with(Input& input) {
  Importer importer;
  kRead(input, importer);
  if (!importer.trace.imported) {
    throw base::not_my_format(
        "this is not an opscope capture, nor a profile or log with timings that opscope knows; "
        "`opscope report --help` lists those, and `opscope run -- CMD` makes a capture");
  }
  return importer.finish();
}

// Anything else is taken for a log, whose kinds are listed in logs/log_reader.cpp.
constexpr std::array kFormats = {
    Format{json_start<is_ggml_json>, import_with<read_ggml_json>},
    Format{json_start<is_chrome_trace>, import_with<read_chrome_trace>},
    Format{event_csv_start, read_event_csv},
};

constexpr std::array<std::pair<std::string_view, const char*>, 6> kWrongFiles = {{
    {"GGUF", "this is a model, not a capture; record a program that uses it with `opscope run -- CMD`"},
    {"SQLite format 3", "this is a database; ask it with `opscope query FILE SQL`"},
    {"PK\x03\x04", "this is a zip archive or a spreadsheet; unpack it, or save it as CSV"},
    {"\xFD"
     "7zXZ",
     "this is packed with xz; try `xzcat FILE | opscope report -`"},
    {"\x0A\x04\x50\x01\x68\x01",
     "this is a Perfetto trace, which is written but not read; use the file it was made from"},
    {"[]", "it is an empty list; the program that wrote it recorded nothing"},
}};

std::string_view head_of(Input& input) { return input.peek(limit::kProbeBytes).substr(0, limit::kProbeBytes); }

std::span<const uint8_t> as_bytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

void refuse_wrong_file(std::string_view head) {
  for (const auto& [magic, cause] : kWrongFiles) {
    if (head.starts_with(magic)) throw base::not_my_format(cause);
  }
  if (head.substr(0, 16).find("OPSCOPE") <= 3 && !head.starts_with("OPSCOPE_"))
    throw base::not_my_format("this may be a capture that was converted as text; copy it again in binary mode");
  // A model may print any byte into its log, but not this many.
  const std::string_view sample = head.substr(0, 4096);
  if (std::ranges::count_if(sample, [](char c) { return static_cast<unsigned char>(c) < '\a'; }) >
      std::ssize(sample) / 100 + 4)
    throw base::not_my_format(
        "this is not an opscope capture, nor text in an encoding that can be told. Save a log as UTF-8, or make a "
        "capture with `opscope run -- CMD`");
}

model::Trace read_text(Input input) {
  input = decoded(std::move(input));
  refuse_wrong_file(head_of(input));
  // Cleaning goes by lines, and so would slow down a large JSON file, which may be a single line.
  const std::string_view head = trim(head_of(input));
  const bool is_bare_json =
      find_json(head) == 0 && !contains(head, "\x1B") && (is_ggml_json(head) || is_chrome_trace(head));
  if (!is_bare_json) input = cleaned(std::move(input));
  for (const Format& format : kFormats) {
    if (const std::optional<size_t> start = format.start(head_of(input))) {
      input.skip(*start);
      return format.read(input);
    }
  }
  return import_with<read_log>(input);
}

// `size` is that of the file, or 0 if it is not known.
model::Trace read_source(const Input::Source& source, size_t size, const Progress& progress) {
  size_t done = 0;
  bool streams = false;
  std::string damage;
  Input input = unpacked(Input([&](char* buffer, size_t room) {
                           if (streams && size > 0 && progress)
                             progress(static_cast<double>(done) / static_cast<double>(size));
                           const size_t count = source(buffer, room);
                           done += count;
                           return count;
                         }),
                         damage);
  if (head_of(input).empty())
    throw base::broken_input(damage.empty() ? "the file is empty; if opscope wrote it, the disk may have been full"
                                            : damage);
  model::Trace trace;
  try {
    streams = !is_capture(as_bytes(head_of(input)));
    trace = streams ? read_text(std::move(input))
                    : read_capture(
                          as_bytes(input.read_all(size)), progress ? progress : [](double) {});
  } catch (const base::Error&) {
    if (damage.empty()) throw;
    throw base::broken_input(damage);
  }
  if (!damage.empty()) trace.run.why_incomplete = damage;
  return trace;
}

}  // namespace

model::Trace read_bytes(std::span<const uint8_t> bytes, const Progress& progress) {
  return read_source(Input::source_of({reinterpret_cast<const char*>(bytes.data()), bytes.size()}), bytes.size(),
                     progress);
}

model::Trace read_file(const std::string& path, const Progress& progress) {
  try {
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> owned(path == "-" ? nullptr : std::fopen(path.c_str(), "rb"),
                                                                std::fclose);
    std::FILE* file = path == "-" ? stdin : owned.get();
    if (!file) throw base::system_failure(std::strerror(errno));
    std::error_code not_a_file;
    const auto size = std::filesystem::file_size(path, not_a_file);
    const auto read_more = [file](char* buffer, size_t room) {
      const size_t count = std::fread(buffer, 1, room, file);
      if (std::ferror(file)) throw base::system_failure(std::strerror(errno));
      return count;
    };
    return read_source(read_more, not_a_file ? 0 : size, progress);
  } catch (const base::Error& error) {
    throw error.within("cannot read " + (path == "-" ? "standard input" : path));
  }
}

}  // namespace opscope::read
