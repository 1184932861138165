#include "os/output_file.h"

#include <io.h>

#include <cerrno>
#include <filesystem>
#include <utility>

#include "base/text.h"
#include "os/files.h"
#include "os/output_mark.h"
#include "os/windows/opening.h"
#include "os/windows/text.h"

namespace opscope::os {
namespace {

namespace fs = std::filesystem;

// -1 for any other path.
int standard_stream(std::string_view path) {
  return path == "-" || path == "/dev/stdout" ? _fileno(stdout) : path == kStandardError ? _fileno(stderr) : -1;
}

// Windows knows which names are devices, and spells NUL as \\.\NUL. To open a pipe in order to ask would use it up.
bool names_device(const std::string& path) {
  const std::wstring full = wide_text_from(
      [&](wchar_t* out, DWORD room) { return GetFullPathNameW(widen(path).c_str(), room, out, nullptr); });
  return path == "/dev/null" || full.starts_with(LR"(\\.\)");
}

bool is_harmless_device(const std::string& path) {
  const std::string name = base::lower_case(path);
  return name.starts_with(R"(\\.\pipe\)") ||
         base::is_among(base::file_name_of(name), {"nul", "null", "con", "conout$"});
}

fs::path end_of_links(const std::string& path) {
  std::error_code missing;
  const fs::path target = fs::canonical(path, missing);
  return missing ? fs::absolute(path) : target;
}

// While this is set, the file vanishes by itself if the process is interrupted or killed.
bool set_to_vanish(HANDLE file, bool vanishes) {
  FILE_DISPOSITION_INFO disposition{vanishes};
  return SetFileInformationByHandle(file, FileDispositionInfo, &disposition, sizeof disposition);
}

}  // namespace

bool Destination::is_stream() const { return standard_stream(path) >= 0 || names_device(path); }

std::string Destination::obstacle() const {
  if (standard_stream(path) >= 0) return "";
  if (is_stream()) return is_harmless_device(path) ? "" : "cannot write " + path + ": it is a disk or a device";
  // After a drive's letter, a colon would name a hidden stream of another file.
  if (fs::path(path).filename().string().find_first_of(":*?\"<>|") != std::string::npos)
    return "cannot write " + path + ": Windows allows none of : * ? \" < > | in a file's name";
  std::error_code missing;
  const fs::file_status status = fs::status(path, missing);
  if (fs::is_directory(status) || base::file_name_of(path).empty()) return cannot_write(path, EISDIR);
  if (!fs::exists(status))
    return can_create_files_in(end_of_links(path).parent_path()) ? "" : cannot_write(path, errno);
  if (const std::string reason = fs::file_size(path, missing) > 0 ? why_worth_keeping() : ""; !reason.empty())
    return reason;
  // That fails if another program has it open to write, as the writer has a capture for as long as it records.
  if (own(CreateFileW(widen(path).c_str(), GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_DELETE, nullptr, OPEN_EXISTING,
                      0, nullptr)))
    return "";
  return GetLastError() == ERROR_SHARING_VIOLATION
             ? path + " is in use by another program, which may be recording into it; name another file"
             : cannot_write(path, take_last_error());
}

OutputFile::OutputFile(Destination destination) : destination_(std::move(destination)) {
  // The work since the first check may have taken hours.
  if (const std::string obstacle = destination_.obstacle(); !obstacle.empty()) throw base::usage_error(obstacle);
  const std::string& path = destination_.path;
  if (const int stream = standard_stream(path); stream >= 0) {
    file_ = _dup(stream);
  } else if (destination_.is_stream()) {
    file_ = descriptor_for(open_shared(path, GENERIC_WRITE, OPEN_EXISTING));
  } else {
    target_ = end_of_links(path).string();
    create_beside_target();
  }
  if (file_ < 0) fail();
}

void OutputFile::create_beside_target() {
  for (int number = 1; file_ < 0 && (number == 1 || errno == EEXIST); ++number) {
    const std::string name = ".opscope-" + std::to_string(GetCurrentProcessId()) + "-" + std::to_string(number);
    unfinished_ = fs::path(target_).replace_filename(name).string();
    file_ = descriptor_for(
        open_shared(unfinished_, GENERIC_READ | GENERIC_WRITE | DELETE, CREATE_NEW, destination_.kind.is_private));
  }
  if (file_ < 0) return unfinished_.clear();
  is_unnamed_ = set_to_vanish(handle_of(file_), true);
}

OutputFile::~OutputFile() {
  if (file_ >= 0) _close(file_);
  if (!unfinished_.empty()) DeleteFileW(widen(unfinished_).c_str());
}

void OutputFile::commit() {
  if (is_unnamed_ && !set_to_vanish(handle_of(file_), false) && take_last_error() != 0) fail();
  if (!target_.empty()) mark_as_output(file_, destination_.kind);
  if (_close(std::exchange(file_, -1)) != 0) fail();
  if (unfinished_.empty()) return;
  const std::wstring from = widen(unfinished_);
  const std::wstring to = widen(target_);
  // The first of these keeps the old file's rights, which a private output must not get.
  const bool keeps_rights = !destination_.kind.is_private && GetFileAttributesW(to.c_str()) != INVALID_FILE_ATTRIBUTES;
  const bool is_in_place =
      keeps_rights ? ReplaceFileW(to.c_str(), from.c_str(), nullptr, REPLACEFILE_IGNORE_MERGE_ERRORS, nullptr, nullptr)
                   : MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING);
  if (!is_in_place && take_last_error() != 0) fail();
  unfinished_.clear();
}

}  // namespace opscope::os
