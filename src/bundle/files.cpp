#include "bundle/files.h"

#include <algorithm>

#include "base/digest.h"
#include "base/whole_file.h"
#include "bundle/errors.h"
#include "bundle/values.h"
#include "os/files.h"

namespace opscope::bundle {

namespace fs = std::filesystem;

std::string checksum_of(std::string_view bytes) {
  const uint64_t hash = base::digest_of(bytes);
  std::string digits;
  for (int shift = 56; shift >= 0; shift -= 8) digits += static_cast<char>(hash >> shift);
  return to_hex(digits);
}

std::string read_file(const Bundle& bundle, const File& file, uint64_t most_bytes) {
  const fs::path folder = fs::weakly_canonical(bundle.folder);
  const fs::path within = fs::weakly_canonical(folder / file.path).lexically_relative(folder);
  if (fs::path(file.path).is_absolute() || within.empty() || *within.begin() == "..")
    fail("the path '", file.path, "' leaves the bundle, so it was not read");
  std::string bytes = base::read_whole_file((bundle.folder / within).string(), most_bytes);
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

std::string read_source(const Bundle& bundle, const Program& program) {
  return bundle.decode_text(read_file(bundle, program.source, kMaxTextBytes));
}

TextDecoder texts_converted_into(const fs::path& folder) {
  return [folder](std::string_view bytes) {
    const fs::path converted = folder / checksum_of(bytes);
    return !folder.empty() && fs::exists(converted) ? base::read_whole_file(converted.string(), 2 * kMaxTextBytes)
                                                    : std::string(bytes);
  };
}

File add_file(const Bundle& bundle, const std::string& path, std::string_view bytes) {
  os::create_private_file(bundle.folder / path, bytes);
  return {path, checksum_of(bytes)};
}

}  // namespace opscope::bundle
