#include "record/hook/stored_addresses.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "record/core/hash.h"

namespace opscope::record {
namespace {

// cuBLAS has tens of megabytes of data, most of it never read from the disk, and the program waits while this looks. A
// page that something was stored in is the process's own, and is in memory or in swap. If the kernel does not say,
// every page may be one.
std::vector<bool> find_written_pages(uint64_t first_page, size_t count) {
  constexpr uint64_t kInMemoryOrSwap = uint64_t{3} << 62;
  constexpr uint64_t kOfFile = uint64_t{1} << 61;
  std::vector<uint64_t> entries(count);
  const size_t bytes = count * sizeof(uint64_t);
  const int file = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  const ssize_t got = pread(file, entries.data(), bytes, static_cast<off_t>(first_page * sizeof(uint64_t)));
  close(file);
  std::vector<bool> written(count, true);
  for (size_t page = 0; got == static_cast<ssize_t>(bytes) && page < count; ++page)
    written[page] = (entries[page] & kInMemoryOrSwap) != 0 && (entries[page] & kOfFile) == 0;
  return written;
}

// A sanitizer puts gaps between a module's variables, and would object to reading across them.
[[gnu::no_sanitize_address]] void add_stored_addresses(std::span<void*> data, const void* lowest, const void* highest,
                                                       std::vector<void**>& found) {
  const auto page_bytes = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  const uint64_t first_page = address_of(data.data()) / page_bytes;
  const std::vector<bool> written =
      find_written_pages(first_page, address_of(&data.back()) / page_bytes - first_page + 1);
  for (size_t page = 0, word = 0; page < written.size(); ++page) {
    const size_t end =
        std::min(((first_page + page + 1) * page_bytes - address_of(data.data())) / sizeof(void*), data.size());
    for (; written[page] && word < end; ++word) {
      if (data[word] >= lowest && data[word] <= highest) found.push_back(&data[word]);
    }
    word = end;
  }
}

}  // namespace

std::vector<void**> find_stored_addresses(const Module& module, const void* lowest, const void* highest) {
  std::vector<void**> found;
  for (const std::span<void*> data : module.variables()) add_stored_addresses(data, lowest, highest, found);
  return found;
}

}  // namespace opscope::record
