#include "read/reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>

#include "base/error.h"
#include "os/files.h"
#include "read/api/event_csv.h"
#include "read/capture/capture_reader.h"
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
  if (importer.formats().empty()) {
    throw base::not_my_format(
        "this is not an opscope capture, nor a profile or log with timings that opscope knows; "
        "`opscope report --help` lists those, and `opscope run -- CMD` makes a capture");
  }
  return importer.finish();
}

// Anything else is taken for a log, whose kinds are listed in logs/log_list.inc.
constexpr std::array kFormats = {
    Format{json_start<is_ggml_json>, import_with<read_ggml_json>},
    Format{json_start<is_chrome_trace>, import_with<read_chrome_trace>},
    Format{event_csv_start, read_event_csv},
};

constexpr std::array<std::pair<std::string_view, const char*>, 7> kWrongFiles = {{
    {"GGUF", "this is a model, not a capture; record a program that uses it with `opscope run -- CMD`"},
    {"PERFILE2", "this is perf's own file; try `perf script -i FILE | opscope report -`"},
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
      input.line_origins.reset();
      input.skip(*start);
      return format.read(input);
    }
  }
  return import_with<read_log>(input);
}

using File = std::shared_ptr<std::FILE>;

File own(std::FILE* file) {
  if (!file) throw base::system_failure(std::strerror(errno));
  return {file, [](std::FILE* it) { std::fclose(it); }};
}

// The file stays open, so it can be read again after it has been replaced, as --keep-last does. A small one is held in
// memory instead, so that a diff of thousands does not run out of descriptors.
capture::StoredBytes stored_in(const File& file, size_t size) {
  constexpr size_t kMostHeldBytes = size_t{1} << 20;
  if (size <= kMostHeldBytes) {
    const auto bytes = std::make_shared<std::vector<uint8_t>>(size);
    os::read_at(file.get(), 0, *bytes);
    return {size,
            [bytes](size_t offset, std::span<uint8_t> out) { capture::StoredBytes::of(*bytes).read(offset, out); }};
  }
  return {size, [file](size_t offset, std::span<uint8_t> out) { os::read_at(file.get(), offset, out); }};
}

// A capture is read more than once, which a pipe or a packed file does not allow.
capture::StoredBytes copy_to_temporary_file(Input& input) {
  const File file = own(os::open_unnamed_file());
  size_t size = 0;
  for (std::string_view part; !(part = input.peek(1)).empty(); input.skip(part.size())) {
    if (std::fwrite(part.data(), 1, part.size(), file.get()) != part.size() || std::fflush(file.get()) != 0)
      throw base::system_failure(std::string("its temporary copy cannot be written: ") + std::strerror(errno));
    size += part.size();
  }
  return stored_in(file, size);
}

// `stored` is the same bytes, where they can be read at any place.
model::Source open_stream(const Input::Source& stream, const std::optional<capture::StoredBytes>& stored,
                          const ReadOptions& options, const std::string& context) try {
  size_t done = 0;
  std::string damage;
  Input raw([&](char* buffer, size_t room) {
    if (stored && stored->size > 0 && options.progress)
      options.progress(static_cast<double>(done) / static_cast<double>(stored->size));
    const size_t count = stream(buffer, room);
    done += count;
    return count;
  });
  if (stored && raw.peek(capture::kMagic.size()).starts_with(capture::kMagic))
    return capture_source(*stored, options, context);
  Input input = unpacked(std::move(raw), damage);
  if (head_of(input).empty())
    throw base::broken_input(damage.empty() ? "the file is empty; if opscope wrote it, the disk may have been full"
                                            : damage);
  if (is_capture(as_bytes(head_of(input)))) {
    capture::StoredBytes copy = copy_to_temporary_file(input);
    model::Source source = capture_source(std::move(copy), options, damage.empty() ? context : context + ": " + damage);
    if (!damage.empty()) source.amend([damage](model::Trace& piece) { piece.run.why_incomplete = damage; });
    return source;
  }
  const auto trace = std::make_shared<model::Trace>();
  try {
    *trace = read_text(std::move(input));
  } catch (const base::Error&) {
    if (damage.empty()) throw;
    throw base::broken_input(damage);
  }
  if (!damage.empty()) trace->run.why_incomplete = damage;
  model::check(*trace);
  return model::source_of(trace);
} catch (const base::Error& error) {
  throw error.within(context);
}

}  // namespace

model::Source open_bytes(std::span<const uint8_t> bytes, const ReadOptions& options) {
  return open_stream(Input::source_of({reinterpret_cast<const char*>(bytes.data()), bytes.size()}),
                     capture::StoredBytes::of(bytes), options, "cannot read it");
}

std::shared_ptr<const model::Trace> read_bytes(std::span<const uint8_t> bytes) {
  return open_bytes(bytes, {.piece_bytes = SIZE_MAX}).read({})().decode(true);
}

model::Source open_file(const std::string& path, const ReadOptions& options) {
  const std::string context = "cannot read " + (path == "-" ? "standard input" : path);
  std::FILE* opened = path == "-" ? stdin : std::fopen(path.c_str(), "rb");
  if (!opened) {
    // Windows would say of a folder only that permission is denied.
    const int error = errno;
    std::error_code missing;
    throw base::system_failure(std::strerror(std::filesystem::is_directory(path, missing) ? EISDIR : error))
        .within(context);
  }
  const File owned = path == "-" ? nullptr : own(opened);
  const auto read_more = [opened](char* buffer, size_t room) {
    const size_t count = std::fread(buffer, 1, room, opened);
    if (std::ferror(opened)) throw base::system_failure(std::strerror(errno));
    return count;
  };
  const std::optional<size_t> size = owned ? os::size_if_regular(opened) : std::nullopt;
  return open_stream(read_more, size ? std::optional(stored_in(owned, *size)) : std::nullopt, options, context);
}

}  // namespace opscope::read
