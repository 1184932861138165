// Each module that includes the header has an ELF note which says where its link to the recorder is. Unlike a symbol,
// that works in every kind of program and library, and for a recorder that is loaded late.
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <utility>

#include "record/api/api.h"
#include "record/api/calls.h"
#include "record/hook/module.h"

namespace opscope::record::api {
namespace {

using Link = const opscope_recorder_*;

bool is_writable(const dl_phdr_info& module, uintptr_t address) {
  return std::ranges::any_of(std::span(module.dlpi_phdr, module.dlpi_phnum), [&](const ElfW(Phdr) & segment) {
    return segment.p_type == PT_LOAD && (segment.p_flags & PF_W) &&
           address - (module.dlpi_addr + segment.p_vaddr) < segment.p_memsz;
  });
}

Link* find_link(const dl_phdr_info& module) {
  const auto link = reinterpret_cast<uintptr_t>(
      follow_note(module.dlpi_addr, {module.dlpi_phdr, module.dlpi_phnum}, elf::NoteKind::kApi));
  return link != 0 && is_writable(module, link) ? reinterpret_cast<Link*>(link) : nullptr;
}

}  // namespace

bool is_needed_before_start() {
#ifdef __SANITIZE_ADDRESS__
  // This is asked before any library's constructors, and so before the sanitizer is ready for instrumented code.
  return false;
#endif
  const auto has_link = [](dl_phdr_info* module, size_t /*size*/, void* /*data*/) {
    return find_link(*module) ? 1 : 0;
  };
  // A library that does not need the C library, such as ICU's data, starts before that has set the environment up.
  return dl_iterate_phdr(has_link, nullptr) != 0 && environ;
}

bool connect_modules() {
  static unsigned long long loads_seen = 0;
  static bool connected = false;
  const auto connect = [](dl_phdr_info* module, size_t /*size*/, void* is_first) {
    if (std::exchange(*static_cast<bool*>(is_first), false) &&
        std::exchange(loads_seen, module->dlpi_adds + 1) == module->dlpi_adds + 1)
      return 1;
    if (Link* link = find_link(*module)) {
      __atomic_store_n(link, open_recorder(), __ATOMIC_RELEASE);
      connected = true;
    }
    return 0;
  };
  bool is_first = true;
  dl_iterate_phdr(connect, &is_first);
  return connected;
}

}  // namespace opscope::record::api
