#include "drain/linux/region_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include "os/linux/newer_constants.h"

namespace opscope::drain {
namespace {

bool lock_region(int file, int type) {
  struct flock lock {};
  lock.l_type = static_cast<decltype(lock.l_type)>(type);
  return fcntl(file, F_OFD_SETLK, &lock) == 0;
}

}  // namespace

int create_region_file() {
  const auto file = static_cast<int>(syscall(SYS_memfd_create, "opscope", MFD_CLOEXEC));
  if (file < 0 || (fchmod(file, 0600) == 0 && ftruncate(file, sizeof(Region)) == 0)) return file;
  close(file);
  return -1;
}

Region* map_region(int file, size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, bytes, MADV_DONTDUMP);
  return static_cast<Region*>(memory);
}

Region* extend_to_whole_region(Region* head) {
  void* memory = mremap(head, kRegionHeadBytes, sizeof(Region), MREMAP_MAYMOVE);
  return memory == MAP_FAILED ? nullptr : static_cast<Region*>(memory);
}

std::string region_address(int file, pid_t holder) {
  struct stat info {};
  fstat(file, &info);
  return std::to_string(info.st_ino) + ":/proc/" + std::to_string(holder) + "/fd/" + std::to_string(file);
}

const char* path_of_region(const char* address) {
  char* rest = nullptr;
  const uint64_t inode = std::strtoull(address, &rest, 10);
  // In another PID namespace, or once the writer has ended, the path may lead to a stranger's file or terminal.
  struct stat info {};
  const bool is_region = *rest == ':' && stat(rest + 1, &info) == 0 && S_ISREG(info.st_mode) && info.st_ino == inode &&
                         info.st_size == sizeof(Region);
  return is_region ? rest + 1 : nullptr;
}

int open_region_as_user(const char* address) {
  const char* path = path_of_region(address);
  if (!path) return -1;
  const int file = open(path, O_RDWR | O_CLOEXEC);
  if (file < 0 || lock_region(file, F_RDLCK)) return file;
  close(file);
  return -1;
}

bool close_region_if_unused(int file) { return lock_region(file, F_WRLCK); }

}  // namespace opscope::drain
