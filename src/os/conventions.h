// How this system names things.
#pragma once

#include <array>
#include <string_view>

namespace opscope::os {

#if defined(_WIN32)
constexpr char kListSeparator = ';';  // as in PATH
constexpr std::string_view kProgramSuffix = ".exe";
constexpr std::string_view kLibrarySuffix = ".dll";
constexpr const char* kLibraryPathVariable = "PATH";
constexpr const char* kHomeVariable = "USERPROFILE";
constexpr const char* kCacheVariable = "LOCALAPPDATA";
constexpr const char* kConfigurationVariable = "APPDATA";
constexpr std::string_view kUsualShell = "powershell";
// A command line may follow these words.
inline constexpr std::array kShellCommand = {"cmd.exe", "/d", "/s", "/c"};
#else
constexpr char kListSeparator = ':';
constexpr std::string_view kProgramSuffix;
constexpr std::string_view kLibrarySuffix = ".so";
constexpr const char* kLibraryPathVariable = "LD_LIBRARY_PATH";
constexpr const char* kHomeVariable = "HOME";
constexpr const char* kCacheVariable = "XDG_CACHE_HOME";
constexpr const char* kConfigurationVariable = "XDG_CONFIG_HOME";
constexpr std::string_view kUsualShell = "sh";
inline constexpr std::array kShellCommand = {"/bin/sh", "-c"};
#endif

}  // namespace opscope::os
