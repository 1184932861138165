#include "launch/browser.h"

#include "os/windows/text.h"

#include <shellapi.h>

namespace opscope::launch {

bool open_in_browser(const std::string& absolute_path) {
  // The call's result is a number in a handle's clothes, and small ones are errors.
  constexpr intptr_t kLargestError = 32;
  const std::wstring browser = os::widen(os::variable_or_empty("BROWSER"));
  const std::wstring page = os::widen(absolute_path);
  const std::wstring argument = L'"' + page + L'"';
  return reinterpret_cast<intptr_t>(ShellExecuteW(nullptr, L"open", (browser.empty() ? page : browser).c_str(),
                                                  browser.empty() ? nullptr : argument.c_str(), nullptr,
                                                  SW_SHOWNORMAL)) > kLargestError;
}

std::string host_name() {
  return os::narrow(os::wide_text_from(
      [](wchar_t* out, DWORD room) { return GetComputerNameExW(ComputerNameDnsHostname, out, &room) ? room : 0; }));
}

}  // namespace opscope::launch
