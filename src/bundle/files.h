// A bundle's files. Every function throws an error with a cause.
#pragma once

#include "bundle/bundle.h"

namespace opscope::bundle {

// 64-bit FNV-1a, in hexadecimal. It finds damage, and proves nothing about who made a file.
std::string checksum_of(std::string_view bytes);

// Refuses a path that leads out of the folder, also through a link, and a wrong checksum.
std::string read_file(const Bundle& bundle, const File& file, uint64_t most_bytes);
std::string read_source(const Bundle& bundle, const Program& program);
// Exactly as many bytes as the memory has. They are zeros if there is no file.
std::string read_data(const Bundle& bundle, const File& file, const Memory& memory);

// For a recorder. The launcher has put into `folder` the UTF-8 of each text that needed converting, under the checksum
// of its bytes.
TextDecoder texts_converted_into(const std::filesystem::path& folder);

// Only for its owner to read, since it holds the program's data.
File add_file(const Bundle& bundle, const std::string& path, std::string_view bytes);

}  // namespace opscope::bundle
