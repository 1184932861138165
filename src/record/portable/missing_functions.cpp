// What newer glibc headers and compilers' runtimes call, and glibc 2.17 or musl does not export. The host sees none of
// these. Portable.cmake says why they are needed.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <span>

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)
extern "C" {

using ForkHandler = void (*)();
extern void* __dso_handle;
__attribute__((visibility("default"))) int __cxa_atexit(void (*)(void*), void*, void*) noexcept;
__attribute__((weak, visibility("default"))) int __register_atfork(ForkHandler, ForkHandler, ForkHandler, void*);
__attribute__((weak, visibility("default"))) int __cxa_thread_atexit_impl(void (*)(void*), void*, void*);

// Tells libstdc++ that it must count references atomically.
char __libc_single_threaded = 0;

// Before 2.33, glibc had these only under other names. Their structure is the kernel's on both processors.
int fstat(int file, void* info) { return static_cast<int>(syscall(SYS_fstat, file, info)); }
int fstat64(int file, void* info) { return fstat(file, info); }
int stat(const char* path, void* info) { return static_cast<int>(syscall(SYS_newfstatat, AT_FDCWD, path, info, 0)); }
int lstat(const char* path, void* info) {
  return static_cast<int>(syscall(SYS_newfstatat, AT_FDCWD, path, info, AT_SYMLINK_NOFOLLOW));
}

size_t __strftime_l(char* out, size_t bytes, const char* format, const tm* time, locale_t locale) noexcept {
  return strftime_l(out, bytes, format, time, locale);
}

// A call that asks for no version gets glibc's first, which cannot allocate the result as std::filesystem wants it to.
// Its other first versions do all that the recorder needs; a test lists them.
char* realpath(const char* path, char* result) noexcept {
  using Function = char*(const char*, char*);
  static auto* const newest = reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, "realpath"));
  return newest ? newest(path, result) : nullptr;
}

// glibc links these two into each caller, and musl exports them.
int atexit(void (*handler)()) noexcept {
  return __cxa_atexit(reinterpret_cast<void (*)(void*)>(handler), nullptr, &__dso_handle);
}

int pthread_atfork(ForkHandler before, ForkHandler in_parent, ForkHandler in_child) noexcept {
  if (__register_atfork) return __register_atfork(before, in_parent, in_child, &__dso_handle);
  using Function = int(ForkHandler, ForkHandler, ForkHandler);
  auto* const exported = reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, "pthread_atfork"));
  return exported ? exported(before, in_parent, in_child) : -1;
}

// The recorder's one destructor of a thread's variable notes when the shutdown began, and it can do without.
int __cxa_thread_atexit(void (*destroy)(void*), void* object, void* module) noexcept {
  return __cxa_thread_atexit_impl ? __cxa_thread_atexit_impl(destroy, object, module) : 0;
}

#ifdef DLFO_STRUCT_HAS_EH_DBASE
// The unwinder of a compiler that was built with glibc 2.35 finds a module's tables with this.
int _dl_find_object(void* address, dl_find_object* result) noexcept {
  *result = {};
  result->dlfo_map_start = address;
  const auto look_into = [](dl_phdr_info* module, size_t /*size*/, void* data) {
    auto& found = *static_cast<dl_find_object*>(data);
    const uintptr_t offset = reinterpret_cast<uintptr_t>(found.dlfo_map_start) - module->dlpi_addr;
    const std::span segments(module->dlpi_phdr, module->dlpi_phnum);
    const auto holds_it = [&](const auto& it) { return it.p_type == PT_LOAD && offset - it.p_vaddr < it.p_memsz; };
    if (std::ranges::none_of(segments, holds_it)) return 0;
    for (const auto& segment : segments) {
      if (segment.p_type == PT_GNU_EH_FRAME)
        found.dlfo_eh_frame = reinterpret_cast<void*>(module->dlpi_addr + segment.p_vaddr);
    }
    return 1;
  };
  return dl_iterate_phdr(look_into, result) == 1 ? 0 : -1;
}
#endif

}  // extern "C"
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
