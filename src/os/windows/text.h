// Between opscope's UTF-8 and the UTF-16 of Windows. The recorder uses this too, whatever its host's code page is.
#pragma once

#include <windows.h>

#include <string>
#include <string_view>

namespace opscope::os {

inline std::wstring widen(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  wide.resize(static_cast<size_t>(MultiByteToWideChar(CP_UTF8, 0, text.data(), static_cast<int>(text.size()),
                                                      wide.data(), static_cast<int>(wide.size()))));
  return wide;
}

inline std::string narrow(std::wstring_view wide) {
  std::string text(3 * wide.size(), '\0');
  text.resize(static_cast<size_t>(WideCharToMultiByte(CP_UTF8, 0, wide.data(), static_cast<int>(wide.size()),
                                                      text.data(), static_cast<int>(text.size()), nullptr, nullptr)));
  return text;
}

// For the many functions that fill a buffer with a path or a value, and return its length. Empty if that fails.
std::wstring wide_text_from(const auto& fill) {
  constexpr DWORD kLongestText = 32'768;
  std::wstring text(kLongestText, L'\0');
  const DWORD length = fill(text.data(), kLongestText);
  return text.substr(0, length < kLongestText ? length : 0);
}

inline std::wstring path_of_module(HMODULE module) {
  return wide_text_from([&](wchar_t* out, DWORD room) { return GetModuleFileNameW(module, out, room); });
}

inline std::string variable_or_empty(const char* name) {
  return narrow(wide_text_from(
      [&](wchar_t* out, DWORD room) { return GetEnvironmentVariableW(widen(name).c_str(), out, room); }));
}

// Calls `visit("NAME=value")`. Those whose names begin with `=` hold each drive's current folder.
void for_each_assignment(const auto& visit) {
  wchar_t* block = GetEnvironmentStringsW();
  for (const wchar_t* entry = block; entry && *entry; entry += wcslen(entry) + 1) visit(narrow(entry));
  FreeEnvironmentStringsW(block);
}

}  // namespace opscope::os
