#include "record/os/linux/image.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>

namespace opscope::record {
namespace {

#if defined(__x86_64__)
constexpr uint32_t kJumpSlot = R_X86_64_JUMP_SLOT;
constexpr uint32_t kGlobalData = R_X86_64_GLOB_DAT;
#elif defined(__aarch64__)
constexpr uint32_t kJumpSlot = R_AARCH64_JUMP_SLOT;
constexpr uint32_t kGlobalData = R_AARCH64_GLOB_DAT;
#else
#error "the recorder supports x86-64 and aarch64"
#endif

template <class T>
T* pointer_at(uintptr_t address) {
  return reinterpret_cast<T*>(address);
}

uint32_t gnu_hash(const char* name) {
  uint32_t hash = 5381;
  for (; *name; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
  return hash;
}

}  // namespace

Image::Image(const Place& info)
    : path_(info.dlpi_name), base_(info.dlpi_addr), segments_(info.dlpi_phdr, info.dlpi_phdr + info.dlpi_phnum) {
  for (const auto& segment : segments_) {
    if (segment.p_type == PT_DYNAMIC) read_dynamic_section(pointer_at<const ElfW(Dyn)>(base_ + segment.p_vaddr));
  }
}

void Image::read_dynamic_section(const ElfW(Dyn) * entries) {
  const auto value = [&](ElfW(Sxword) tag) -> uintptr_t {
    for (const auto* entry = entries; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  };
  // glibc rewrites these to absolute addresses; other loaders and the vDSO leave them relative.
  const auto address = [&](ElfW(Sxword) tag) {
    const uintptr_t stored = value(tag);
    return stored != 0 && stored < base_ ? stored + base_ : stored;
  };
  strings_ = pointer_at<const char>(address(DT_STRTAB));
  symbols_ = pointer_at<const ElfW(Sym)>(address(DT_SYMTAB));
  if (!strings_ || !symbols_) return;
  gnu_hash_ = pointer_at<const uint32_t>(address(DT_GNU_HASH));
  sysv_hash_ = pointer_at<const uint32_t>(address(DT_HASH));
  call_relocations_ = {pointer_at<const ElfW(Rela)>(address(DT_JMPREL)), value(DT_PLTRELSZ) / sizeof(ElfW(Rela))};
  data_relocations_ = {pointer_at<const ElfW(Rela)>(address(DT_RELA)), value(DT_RELASZ) / sizeof(ElfW(Rela))};
  // Relative relocations come first, name no symbol, and can number millions.
  data_relocations_ = data_relocations_.subspan(std::min(value(DT_RELACOUNT), data_relocations_.size()));
  soname_ = strings_ + value(DT_SONAME);
  for (const auto* entry = entries; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_NEEDED) needed_.emplace_back(strings_ + entry->d_un.d_val);
  }
}

std::string_view Image::library_name() const {
  const std::string_view stem = file_name().substr(0, file_name().find(".so"));
  return stem.substr(stem.starts_with("lib") ? 3 : 0);
}

bool Image::contains(const void* address) const {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - base_;
  return std::ranges::any_of(segments_, [&](const auto& segment) {
    return segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz;
  });
}

bool Image::was_loaded_from(const elf::File& file) const {
  return std::ranges::equal(segments_, file.segments(), [&](const ElfW(Phdr) & loaded, const Elf64_Phdr& stored) {
    // The notes hold the build's id.
    const elf::Bytes notes = stored.p_type == PT_NOTE ? file.contents(stored) : elf::Bytes();
    return std::memcmp(&loaded, &stored, sizeof stored) == 0 &&
           std::equal(notes.begin(), notes.end(), static_cast<const uint8_t*>(at(loaded.p_vaddr)));
  });
}

const void* follow_note(uintptr_t base, std::span<const ElfW(Phdr)> segments, elf::NoteKind kind) {
  for (const auto& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    const uint8_t* place =
        elf::find_note({pointer_at<const uint8_t>(base + segment.p_vaddr), segment.p_memsz}, segment.p_align, kind);
    if (!place) continue;
    int32_t offset = 0;
    std::memcpy(&offset, place, sizeof offset);
    return pointer_at<const void>(reinterpret_cast<uintptr_t>(place) + static_cast<uintptr_t>(offset));
  }
  return nullptr;
}

const void* Image::follow_note(elf::NoteKind kind) const { return record::follow_note(base_, segments_, kind); }

std::string Image::build_id() const {
  constexpr size_t kShownBytes = 6;
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  size_t code_bytes = 0;
  std::string digits;
  for (const auto& segment : segments_) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X)) code_bytes += segment.p_memsz;
    if (segment.p_type != PT_NOTE) continue;
    const elf::Bytes id =
        elf::find_build_id({pointer_at<const uint8_t>(base_ + segment.p_vaddr), segment.p_memsz}, segment.p_align);
    for (const uint8_t byte : id.first(std::min(id.size(), kShownBytes)))
      digits += {kHexDigits[byte >> 4], kHexDigits[byte & 15]};
  }
  return digits.empty() ? std::to_string(code_bytes) + " bytes of code" : digits;
}

void* Image::exported(const char* name) const {
  const auto defined_at = [&](uint32_t index) -> void* {
    const auto& symbol = symbols_[index];
    const bool matches = symbol.st_shndx != SHN_UNDEF && std::strcmp(strings_ + symbol.st_name, name) == 0;
    return matches && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC ? pointer_at<void>(base_ + symbol.st_value) : nullptr;
  };
  if (gnu_hash_ && gnu_hash_[0] != 0) {
    const uint32_t first_hashed = gnu_hash_[1];
    const uint32_t* buckets = gnu_hash_ + 4 + size_t{2} * gnu_hash_[2];
    const uint32_t* chain = buckets + gnu_hash_[0];
    for (uint32_t index = buckets[gnu_hash(name) % gnu_hash_[0]]; index != 0 && index >= first_hashed; ++index) {
      if (void* found = defined_at(index)) return found;
      if (chain[index - first_hashed] & 1) break;
    }
  } else if (sysv_hash_) {
    for (uint32_t index = 0; index < sysv_hash_[1]; ++index) {
      if (void* found = defined_at(index)) return found;
    }
  }
  return nullptr;
}

void Image::for_each_import(const std::function<void(const char*, void**)>& visit) const {
  for (const auto& table : {data_relocations_, call_relocations_}) {
    for (const auto& relocation : table) {
      const auto type = static_cast<uint32_t>(ELF64_R_TYPE(relocation.r_info));
      if (type != kJumpSlot && type != kGlobalData) continue;
      visit(strings_ + symbols_[ELF64_R_SYM(relocation.r_info)].st_name,
            pointer_at<void*>(base_ + relocation.r_offset));
    }
  }
}

std::vector<std::span<void*>> Image::variables() const {
  const auto read_only = std::ranges::find(segments_, ElfW(Word){PT_GNU_RELRO}, &ElfW(Phdr)::p_type);
  const uint64_t read_only_end = read_only == segments_.end() ? 0 : read_only->p_vaddr + read_only->p_memsz;
  std::vector<std::span<void*>> ranges;
  for (const ElfW(Phdr) & segment : segments_) {
    const uint64_t first_word =
        (std::max<uint64_t>(segment.p_vaddr, read_only_end) + sizeof(void*) - 1) / sizeof(void*);
    const uint64_t end_word = (segment.p_vaddr + segment.p_memsz) / sizeof(void*);
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0 && first_word < end_word)
      ranges.emplace_back(static_cast<void**>(at(first_word * sizeof(void*))), end_word - first_word);
  }
  return ranges;
}

bool Image::write_slot(void** slot, void* value) const {
  const auto page_bytes = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto page_of = [&](uintptr_t address) { return address & ~(page_bytes - 1); };
  const uintptr_t page = page_of(reinterpret_cast<uintptr_t>(slot));
  // The loader protects the whole pages of the RELRO segment; a last partial page stays writable.
  const bool read_only = std::ranges::any_of(segments_, [&](const auto& segment) {
    const uintptr_t start = base_ + segment.p_vaddr;
    return segment.p_type == PT_GNU_RELRO && page >= page_of(start) && page < page_of(start + segment.p_memsz);
  });
  if (read_only && mprotect(pointer_at<void>(page), page_bytes, PROT_READ | PROT_WRITE) != 0) return false;
  std::atomic_ref(*slot).store(value, std::memory_order_release);
  if (read_only) mprotect(pointer_at<void>(page), page_bytes, PROT_READ);
  return true;
}

}  // namespace opscope::record
