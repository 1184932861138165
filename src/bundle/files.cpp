#include "bundle/files.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "base/digest.h"
#include "base/output_file.h"
#include "bundle/errors.h"
#include "bundle/values.h"

namespace opscope::bundle {
namespace {

namespace fs = std::filesystem;

auto open_file(const fs::path& path, const char* mode) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  return std::unique_ptr<std::FILE, decltype(close)>(std::fopen(path.c_str(), mode));
}

}  // namespace

std::string checksum_of(std::string_view bytes) {
  const uint64_t hash = base::digest_of(bytes);
  std::string digits;
  for (int shift = 56; shift >= 0; shift -= 8) digits += static_cast<char>(hash >> shift);
  return to_hex(digits);
}

std::string read_bytes(const fs::path& path, uint64_t most_bytes) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  if (error) fail("cannot read ", path.native(), ": ", error.message());
  if (size > most_bytes) fail(path.native(), " has ", size, " bytes, and may have at most ", most_bytes);
  std::string bytes(size, '\0');
  const auto file = open_file(path, "rbe");
  if (!file || std::fread(bytes.data(), 1, size, file.get()) != size)
    fail("cannot read ", path.native(), ": ", std::strerror(errno));
  return bytes;
}

std::string read_file(const Bundle& bundle, const File& file, uint64_t most_bytes) {
  const fs::path folder = fs::weakly_canonical(bundle.folder);
  const fs::path within = fs::weakly_canonical(folder / file.path).lexically_relative(folder);
  if (fs::path(file.path).is_absolute() || within.empty() || *within.begin() == "..")
    fail("the path '", file.path, "' leaves the bundle, so it was not read");
  std::string bytes = read_bytes(bundle.folder / within, most_bytes);
  if (!file.checksum.empty() && checksum_of(bytes) != file.checksum)
    fail(file.path, " is damaged: its checksum differs. Copy it again or, if you changed it, drop that checksum");
  return bytes;
}

std::string read_data(const Bundle& bundle, const File& file, const Memory& memory) {
  std::string bytes = file ? read_file(bundle, file, memory.bytes) : std::string(memory.bytes, '\0');
  if (bytes.size() != memory.bytes)
    fail(file.path, " is cut short: it has ", bytes.size(), " of the ", memory.bytes, " bytes of '", memory.id, "'");
  return bytes;
}

std::string decode_text(std::string bytes) {
  if (bytes.starts_with("\xEF\xBB\xBF")) return bytes.substr(3);
  if (!bytes.starts_with("\xFF\xFE") && !bytes.starts_with("\xFE\xFF")) return bytes;
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (converter == reinterpret_cast<iconv_t>(-1)) fail("this system cannot read UTF-16; save the file as UTF-8");
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  return text.substr(0, text.size() - room);
}

void write_bytes(const fs::path& path, std::string_view bytes) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  const int error = file < 0 ? errno : base::write_all(file, bytes);
  if (file >= 0) close(file);
  if (error != 0) fail("cannot write ", path.native(), ": ", std::strerror(error));
}

bool create_private_folder(const fs::path& path) {
  fs::create_directories(path.parent_path());
  if (mkdir(path.c_str(), 0700) == 0) return true;
  if (errno != EEXIST) fail("cannot create ", path.native(), ": ", std::strerror(errno));
  return false;
}

File add_file(const Bundle& bundle, const std::string& path, std::string_view bytes) {
  write_bytes(bundle.folder / path, bytes);
  return {path, checksum_of(bytes)};
}

}  // namespace opscope::bundle
