#include "os/files.h"

#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <random>
#include <tuple>

#include "base/error.h"
#include "base/text.h"
#include "os/descriptors.h"
#include "os/windows/opening.h"
#include "os/windows/text.h"

namespace opscope::os {
namespace {

std::string unused_name_in(const std::filesystem::path& folder) {
  std::random_device random;
  return (folder / ("opscope-" + std::to_string(random()) + std::to_string(random()))).string();
}

auto identity_of(HANDLE file) {
  BY_HANDLE_FILE_INFORMATION info{};
  GetFileInformationByHandle(file, &info);
  return std::tuple(info.dwVolumeSerialNumber, info.nFileIndexHigh, info.nFileIndexLow);
}

}  // namespace

bool is_executable_file(const std::string& path) {
  std::error_code missing;
  const std::string ending = base::lower_case(std::filesystem::path(path).extension().string());
  return base::is_among(ending, {".exe", ".com", ".bat", ".cmd"}) && std::filesystem::is_regular_file(path, missing);
}

// A folder's attributes say nothing about that, so it is tried.
bool can_create_files_in(const std::filesystem::path& folder) {
  return open_shared(unused_name_in(folder), GENERIC_WRITE, CREATE_NEW, false, FILE_FLAG_DELETE_ON_CLOSE) != nullptr;
}

std::optional<size_t> size_if_regular(std::FILE* file) {
  if (GetFileType(handle_of(_fileno(file))) != FILE_TYPE_DISK) return std::nullopt;
  return static_cast<size_t>(size_of(_fileno(file)));
}

// A read at an offset moves the handle's position here, so that is put back under the stream's lock.
void read_at(std::FILE* file, size_t offset, std::span<uint8_t> out) {
  constexpr size_t kLargestReadBytes = size_t{1} << 30;
  HANDLE handle = handle_of(_fileno(file));
  _lock_file(file);
  LARGE_INTEGER position{};
  SetFilePointerEx(handle, {}, &position, FILE_CURRENT);
  DWORD error = ERROR_SUCCESS;
  for (DWORD count = 0; !out.empty() && error == ERROR_SUCCESS; out = out.subspan(count), offset += count) {
    OVERLAPPED place{};
    place.Offset = static_cast<DWORD>(offset);
    place.OffsetHigh = static_cast<DWORD>(offset >> 32);
    if (!ReadFile(handle, out.data(), static_cast<DWORD>(std::min(out.size(), kLargestReadBytes)), &count, &place))
      error = GetLastError();
    if (count == 0 && error == ERROR_SUCCESS) error = ERROR_HANDLE_EOF;
  }
  SetFilePointerEx(handle, position, nullptr, FILE_BEGIN);
  _unlock_file(file);
  if (error == ERROR_SUCCESS) return;
  throw base::system_failure(error == ERROR_HANDLE_EOF ? "it became shorter while it was read"
                                                       : std::system_category().message(static_cast<int>(error)));
}

bool is_replaced(std::FILE* file, const std::string& path) {
  const Handle named = open_shared(path, 0, OPEN_EXISTING);
  return named && identity_of(named.get()) != identity_of(handle_of(_fileno(file)));
}

// Only the passing capture of `top PID` is discarded, and that needs `attach`.
void discard(std::FILE* /*file*/, size_t /*from_offset*/, size_t /*until_offset*/) {}

std::FILE* open_unnamed_file() {
  std::error_code missing;
  const int file =
      descriptor_for(open_shared(unused_name_in(std::filesystem::temp_directory_path(missing)),
                                 GENERIC_READ | GENERIC_WRITE, CREATE_NEW, true, FILE_FLAG_DELETE_ON_CLOSE));
  return file < 0 ? nullptr : _fdopen(file, "w+b");
}

bool create_private_folder(const std::filesystem::path& path) {
  std::filesystem::create_directories(std::filesystem::absolute(path).parent_path());
  if (CreateDirectoryW(path.c_str(), private_rights())) return true;
  if (take_last_error() != EEXIST)
    throw base::system_failure("cannot create " + path.string() + ": " + std::strerror(errno));
  return false;
}

TemporaryDirectory::TemporaryDirectory() : path_(unused_name_in(std::filesystem::temp_directory_path())) {
  if (!CreateDirectoryW(widen(path_).c_str(), private_rights()))
    throw base::system_failure("cannot create " + path_ + ": " + std::strerror(take_last_error()) + "; set TEMP");
}

}  // namespace opscope::os
