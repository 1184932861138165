#include "os/windows/injection.h"

#include <winternl.h>

#include <optional>

namespace opscope::os {
namespace {

template <class Value>
std::optional<Value> read_from(HANDLE process, const char* address) {
  Value value{};
  return ReadProcessMemory(process, address, &value, sizeof value, nullptr) ? std::optional(value) : std::nullopt;
}

// Unlike IsWow64Process, the program's own header also tells an Arm program from an emulated one.
std::optional<WORD> processor_of(HANDLE process) {
  constexpr size_t kImageBaseInEnvironmentBlock = 0x10;
  PROCESS_BASIC_INFORMATION basics{};
  if (NtQueryInformationProcess(process, ProcessBasicInformation, &basics, sizeof basics, nullptr) != 0)
    return std::nullopt;
  const auto image =
      read_from<const char*>(process, reinterpret_cast<char*>(basics.PebBaseAddress) + kImageBaseInEnvironmentBlock);
  const auto start = image ? read_from<IMAGE_DOS_HEADER>(process, *image) : std::nullopt;
  return start ? read_from<WORD>(process, *image + start->e_lfanew + offsetof(IMAGE_NT_HEADERS, FileHeader.Machine))
               : std::nullopt;
}

}  // namespace

Injection load_at_start(const PROCESS_INFORMATION& process, const std::wstring& library, HANDLE kept_handle) {
  const std::optional<WORD> processor = processor_of(process.hProcess);
  if (!processor) return Injection::kRefused;
  if (*processor != IMAGE_FILE_MACHINE_AMD64) return Injection::kOtherProcessor;
  const size_t bytes = (library.size() + 1) * sizeof(wchar_t);
  void* name = VirtualAllocEx(process.hProcess, nullptr, bytes, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE);
  // kernel32 lies at the same address in all processes of one kind. An import of ours might have been redirected.
  void* load = reinterpret_cast<void*>(GetProcAddress(GetModuleHandleW(L"kernel32.dll"), "LoadLibraryW"));
  HANDLE copy = nullptr;
  const bool is_queued =
      name && WriteProcessMemory(process.hProcess, name, library.c_str(), bytes, nullptr) &&
      DuplicateHandle(GetCurrentProcess(), kept_handle, process.hProcess, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS) &&
      QueueUserAPC(reinterpret_cast<PAPCFUNC>(load), process.hThread, reinterpret_cast<ULONG_PTR>(name));
  return is_queued ? Injection::kDone : Injection::kRefused;
}

}  // namespace opscope::os
