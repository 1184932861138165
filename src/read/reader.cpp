#include "read/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>

#include "read/capture/capture_reader.h"

namespace opscope::read {
namespace {

// A format is recognised by this much of a file, so that a wrong one of any size is refused at once.
constexpr size_t kProbeBytes = size_t{2} << 20;

struct Format {
  bool (*matches)(std::span<const uint8_t> head);
  model::Trace (*read)(std::span<const uint8_t> bytes, const Progress& progress);
};

constexpr std::array kFormats = {
    Format{is_capture, read_capture},
};

const Format& detect(std::span<const uint8_t> bytes) {
  if (bytes.empty()) throw std::runtime_error("the file is empty; if opscope wrote it, the disk may have been full");
  const auto head = bytes.first(std::min(bytes.size(), kProbeBytes));
  for (const Format& format : kFormats) {
    if (format.matches(head)) return format;
  }
  const std::string_view text(reinterpret_cast<const char*>(head.data()), head.size());
  if (text.starts_with("GGUF")) {
    throw std::runtime_error("this is a model, not a capture; record a program that uses it with `opscope run -- CMD`");
  }
  if (text.find("OPSCOPE") != std::string_view::npos ||
      text.find(std::string_view("O\0P\0S\0C\0O\0P\0E", 13)) != std::string_view::npos) {
    throw std::runtime_error("this may be a capture that was converted as text; copy it again in binary mode");
  }
  throw std::runtime_error("this is not an opscope capture; make one with `opscope run -- CMD`");
}

// Returns false at the end of the file.
bool read_more(std::FILE* file, std::vector<uint8_t>& bytes) {
  const size_t before = bytes.size();
  bytes.resize(before + kProbeBytes);
  bytes.resize(before + std::fread(bytes.data() + before, 1, kProbeBytes, file));
  if (std::ferror(file)) throw std::runtime_error(std::strerror(errno));
  return bytes.size() > before;
}

}  // namespace

model::Trace read_bytes(std::span<const uint8_t> bytes, const Progress& progress) {
  return detect(bytes).read(
      bytes, progress ? progress : [](double) {});
}

model::Trace read_file(const std::string& path, const Progress& progress) {
  try {
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> owned(path == "-" ? nullptr : std::fopen(path.c_str(), "rb"),
                                                                std::fclose);
    std::FILE* file = path == "-" ? stdin : owned.get();
    if (!file) throw std::runtime_error(std::strerror(errno));
    std::vector<uint8_t> bytes;
    read_more(file, bytes);
    detect(bytes);
    std::error_code not_a_file;
    if (const auto size = std::filesystem::file_size(path, not_a_file); !not_a_file) bytes.reserve(size + kProbeBytes);
    while (read_more(file, bytes)) {
    }
    return read_bytes(bytes, progress);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("cannot read {}: {}", path == "-" ? "standard input" : path, error.what()));
  }
}

}  // namespace opscope::read
