#include "os/windows/opening.h"

#include <fcntl.h>
#include <io.h>
#include <sddl.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "os/windows/text.h"

namespace opscope::os {
namespace {

PSECURITY_DESCRIPTOR describe_private_rights() {
  HANDLE token = nullptr;
  OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token);
  const Handle owned = own(token);
  alignas(TOKEN_USER) std::array<char, sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE> user{};
  DWORD bytes = 0;
  char* name = nullptr;
  PSECURITY_DESCRIPTOR rights = nullptr;
  if (GetTokenInformation(token, TokenUser, user.data(), user.size(), &bytes) &&
      ConvertSidToStringSidA(reinterpret_cast<TOKEN_USER*>(user.data())->User.Sid, &name)) {
    const std::string text = "D:P(A;OICI;FA;;;" + std::string(name) + ")(A;OICI;FA;;;SY)";
    LocalFree(name);
    ConvertStringSecurityDescriptorToSecurityDescriptorA(text.c_str(), SDDL_REVISION_1, &rights, nullptr);
  }
  if (!rights) throw base::system_failure("cannot tell who this user is, and so cannot keep a file private");
  return rights;
}

}  // namespace

int take_last_error() {
  const DWORD error = GetLastError();
  const std::error_condition nearest = std::system_category().default_error_condition(static_cast<int>(error));
  return errno = error == ERROR_NO_DATA ? EPIPE : nearest.category() == std::generic_category() ? nearest.value() : EIO;
}

SECURITY_ATTRIBUTES* private_rights() {
  static SECURITY_ATTRIBUTES attributes{sizeof attributes, describe_private_rights(), FALSE};
  return &attributes;
}

Handle open_shared(const std::string& path, DWORD access, DWORD creation, bool is_private, DWORD flags) {
  Handle file = own(CreateFileW(widen(path == "/dev/null" ? "NUL" : path).c_str(), access,
                                FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                                is_private ? private_rights() : nullptr, creation, flags, nullptr));
  if (!file) take_last_error();
  return file;
}

int descriptor_for(Handle file) {
  return file ? _open_osfhandle(reinterpret_cast<intptr_t>(file.release()), _O_BINARY | _O_NOINHERIT) : -1;
}

HANDLE handle_of(int file) { return file < 0 ? nullptr : reinterpret_cast<HANDLE>(_get_osfhandle(file)); }

bool is_console(HANDLE handle) {
  DWORD mode = 0;
  return GetConsoleMode(handle, &mode);
}

std::shared_ptr<const void> map_image(const std::string& path) {
  const Handle file = open_shared(path, GENERIC_READ, OPEN_EXISTING);
  const Handle image =
      file ? own(CreateFileMappingW(file.get(), nullptr, PAGE_READONLY | SEC_IMAGE_NO_EXECUTE, 0, 0, nullptr))
           : nullptr;
  void* view = image ? MapViewOfFile(image.get(), FILE_MAP_READ, 0, 0, 0) : nullptr;
  return view ? std::shared_ptr<const void>(view, UnmapViewOfFile) : nullptr;
}

}  // namespace opscope::os
