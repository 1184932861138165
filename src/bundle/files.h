// A bundle's files. Every function throws std::runtime_error with a cause.
#pragma once

#include "bundle/bundle.h"

namespace opscope::bundle {

// 64-bit FNV-1a, in hexadecimal. It finds damage, and proves nothing about who made a file.
std::string checksum_of(std::string_view bytes);

std::string read_bytes(const std::filesystem::path& path, uint64_t most_bytes);
// Refuses a path that leads out of the folder, also through a link, and a wrong checksum.
std::string read_file(const Bundle& bundle, const File& file, uint64_t most_bytes);
// Exactly as many bytes as the memory has. They are zeros if there is no file.
std::string read_data(const Bundle& bundle, const File& file, const Memory& memory);
// As UTF-8, without a byte order mark.
std::string decode_text(std::string bytes);

// These create only what does not exist, and only for its owner to read, since it holds the program's data.
// `create_private_folder` returns false if there is such a folder already.
bool create_private_folder(const std::filesystem::path& path);
void write_bytes(const std::filesystem::path& path, std::string_view bytes);
File add_file(const Bundle& bundle, const std::string& path, std::string_view bytes);

}  // namespace opscope::bundle
