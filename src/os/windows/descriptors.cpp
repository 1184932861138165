#include "os/descriptors.h"

#include <io.h>

#include <algorithm>
#include <cerrno>

#include "os/windows/opening.h"
#include "os/windows/text.h"

namespace opscope::os {
namespace {

// The console's code page and mode belong to every program that uses it, so the first is bypassed and the second is
// put back.
int write_to_console(HANDLE console, std::string_view bytes) {
  DWORD mode = 0;
  GetConsoleMode(console, &mode);
  SetConsoleMode(console,
                 (mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING) & ~DISABLE_NEWLINE_AUTO_RETURN);
  const std::wstring text = widen(bytes);
  DWORD written = 0;
  const int error =
      WriteConsoleW(console, text.data(), static_cast<DWORD>(text.size()), &written, nullptr) ? 0 : take_last_error();
  SetConsoleMode(console, mode);
  return error;
}

// Another file system might take the colon for a part of a new file's name.
std::string stream_of(int file, const char* name) {
  DWORD features = 0;
  GetVolumeInformationByHandleW(handle_of(file), nullptr, 0, nullptr, nullptr, &features, nullptr, 0);
  const std::wstring path = wide_text_from(
      [&](wchar_t* out, DWORD room) { return GetFinalPathNameByHandleW(handle_of(file), out, room, 0); });
  return (features & FILE_NAMED_STREAMS) && !path.empty() ? narrow(path) + ":" + name : "";
}

std::string read_start_of(HANDLE file, size_t bytes) {
  std::string start(bytes, '\0');
  OVERLAPPED at_zero{};
  DWORD count = 0;
  ReadFile(file, start.data(), static_cast<DWORD>(bytes), &count, &at_zero);
  start.resize(count);
  return start;
}

}  // namespace

int open_to_read(const std::string& path) { return descriptor_for(open_shared(path, GENERIC_READ, OPEN_EXISTING)); }

// With this right alone, each write goes to the file's end in one piece, whoever else appends.
int open_to_append(const std::string& path, Appending how) {
  return descriptor_for(
      open_shared(path, FILE_APPEND_DATA | SYNCHRONIZE, how.must_be_new ? CREATE_NEW : OPEN_ALWAYS, how.is_private));
}

void close_file(int file) { _close(file); }

bool is_pipe_or_terminal(int file) {
  return GetFileType(handle_of(file)) == FILE_TYPE_PIPE || is_console(handle_of(file));
}

int64_t size_of(int file) {
  LARGE_INTEGER size{};
  GetFileSizeEx(handle_of(file), &size);
  return size.QuadPart;
}

std::string read_start(int file, size_t bytes) { return read_start_of(handle_of(file), bytes); }

int write_all(int file, std::string_view bytes) {
  constexpr size_t kLargestWriteBytes = size_t{1} << 30;
  HANDLE handle = handle_of(file);
  if (is_console(handle)) return bytes.empty() ? 0 : write_to_console(handle, bytes);
  for (DWORD written = 0; !bytes.empty(); bytes.remove_prefix(written)) {
    if (!WriteFile(handle, bytes.data(), static_cast<DWORD>(std::min(bytes.size(), kLargestWriteBytes)), &written,
                   nullptr))
      return take_last_error();
    if (written == 0) return EIO;
  }
  return 0;
}

bool is_out_of_space(int error) { return error == ENOSPC || error == EFBIG; }

std::string read_attribute(int file, const char* name) {
  constexpr size_t kLongestValueBytes = 256;
  const Handle stream = open_shared(stream_of(file, name), GENERIC_READ, OPEN_EXISTING);
  return stream ? read_start_of(stream.get(), kLongestValueBytes) : "";
}

void write_attribute(int file, const char* name, std::string_view value) {
  DWORD written = 0;
  if (const Handle stream = open_shared(stream_of(file, name), GENERIC_WRITE, CREATE_ALWAYS))
    WriteFile(stream.get(), value.data(), static_cast<DWORD>(value.size()), &written, nullptr);
}

}  // namespace opscope::os
