#include "os/linux/elf_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

namespace opscope::elf {

namespace {

// The contents of the first note of this owner and type, if it is whole. The owner's name ends with its null.
Bytes find_contents(Bytes notes, size_t alignment, std::string_view owner, uint32_t type) {
  const size_t mask = alignment == 8 ? 7 : 3;
  for (Elf64_Nhdr header{}; notes.size() >= sizeof header;) {
    std::memcpy(&header, notes.data(), sizeof header);
    const size_t start = (sizeof header + header.n_namesz + mask) & ~mask;
    if (start + header.n_descsz > notes.size()) break;
    if (header.n_type == type && header.n_namesz == owner.size() &&
        std::memcmp(&notes[sizeof header], owner.data(), owner.size()) == 0)
      return notes.subspan(start, header.n_descsz);
    notes = notes.subspan(std::min((start + header.n_descsz + mask) & ~mask, notes.size()));
  }
  return {};
}

}  // namespace

const uint8_t* find_note(Bytes notes, size_t alignment, NoteKind kind) {
  const Bytes offset = find_contents(notes, alignment, {"opscope", sizeof "opscope"}, static_cast<uint32_t>(kind));
  return offset.size() == sizeof(int32_t) ? offset.data() : nullptr;
}

Bytes find_build_id(Bytes notes, size_t alignment) {
  return find_contents(notes, alignment, {"GNU", sizeof "GNU"}, NT_GNU_BUILD_ID);
}

File::File(const char* path) {
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return;
  struct stat info {};
  const bool is_file = fstat(file, &info) == 0 && S_ISREG(info.st_mode);
  const auto size = static_cast<size_t>(info.st_size);
  void* memory = is_file ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
  close(file);
  if (memory == MAP_FAILED) return;
  bytes_ = {static_cast<const uint8_t*>(memory), size};
  const auto header = array_at<Elf64_Ehdr>(0, 1);
  if (!header.empty() && std::memcmp(header[0].e_ident, ELFMAG, SELFMAG) == 0 &&
      header[0].e_ident[EI_CLASS] == ELFCLASS64 && header[0].e_ident[EI_DATA] == ELFDATA2LSB) {
    header_ = header.data();
  }
}

File::~File() {
  if (!bytes_.empty()) munmap(const_cast<uint8_t*>(bytes_.data()), bytes_.size());
}

template <class T>
std::span<const T> File::array_at(uint64_t offset, uint64_t count) const {
  if (offset > bytes_.size() || offset % alignof(T) != 0 || count > (bytes_.size() - offset) / sizeof(T)) return {};
  return {reinterpret_cast<const T*>(bytes_.data() + offset), count};
}

std::span<const Elf64_Phdr> File::segments() const {
  return header_ ? array_at<Elf64_Phdr>(header_->e_phoff, header_->e_phnum) : std::span<const Elf64_Phdr>();
}

Bytes File::contents(const Elf64_Phdr& segment) const { return array_at<uint8_t>(segment.p_offset, segment.p_filesz); }

std::string_view File::interpreter() const {
  for (const Elf64_Phdr& segment : segments()) {
    if (segment.p_type != PT_INTERP) continue;
    const auto path = array_at<char>(segment.p_offset, segment.p_filesz);
    return {path.begin(), std::ranges::find(path, '\0')};
  }
  return {};
}

bool File::has_note(NoteKind kind) const {
  return std::ranges::any_of(segments(), [&](const Elf64_Phdr& segment) {
    return segment.p_type == PT_NOTE && find_note(contents(segment), segment.p_align, kind);
  });
}

std::span<const Elf64_Shdr> File::sections() const {
  return header_ ? array_at<Elf64_Shdr>(header_->e_shoff, header_->e_shnum) : std::span<const Elf64_Shdr>();
}

std::string_view File::section_contents(size_t index) const {
  if (index >= sections().size()) return {};
  const auto contents = array_at<char>(sections()[index].sh_offset, sections()[index].sh_size);
  return {contents.begin(), contents.end()};
}

std::string_view File::text_at(size_t section, uint64_t offset) const {
  const std::string_view texts = section_contents(section);
  return offset < texts.size() ? texts.substr(offset, texts.find('\0', offset) - offset) : std::string_view();
}

std::vector<std::string_view> File::sections_named(std::string_view beginning) const {
  std::vector<std::string_view> found;
  for (size_t index = 0; index < sections().size(); ++index) {
    if (text_at(header_->e_shstrndx, sections()[index].sh_name).starts_with(beginning))
      found.push_back(section_contents(index));
  }
  return found;
}

std::vector<std::string_view> File::dynamic_texts(int64_t tag) const {
  std::vector<std::string_view> found;
  for (const Elf64_Shdr& section : sections()) {
    if (section.sh_type != SHT_DYNAMIC) continue;
    for (const Elf64_Dyn& entry : array_at<Elf64_Dyn>(section.sh_offset, section.sh_size / sizeof(Elf64_Dyn))) {
      if (entry.d_tag == tag) found.push_back(text_at(section.sh_link, entry.d_un.d_val));
    }
  }
  return found;
}

std::pair<std::span<const Elf64_Sym>, std::string_view> File::symbols(Table table) const {
  for (const Elf64_Shdr& section : sections()) {
    if (section.sh_type == static_cast<uint32_t>(table))
      return {array_at<Elf64_Sym>(section.sh_offset, section.sh_size / sizeof(Elf64_Sym)),
              section_contents(section.sh_link)};
  }
  return {};
}

bool File::mentions(Table table, std::string_view name) const {
  const std::string_view names = symbols(table).second;
  const std::string ended(name);
  return !names.empty() && memmem(names.data(), names.size(), ended.c_str(), ended.size() + 1) != nullptr;
}

void File::for_each_function(Table table, const std::function<void(std::string_view, uint64_t)>& visit) const {
  const auto [entries, names] = symbols(table);
  for (const Elf64_Sym& symbol : entries) {
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF || symbol.st_name >= names.size())
      continue;
    const std::string_view rest = names.substr(symbol.st_name);
    visit(rest.substr(0, rest.find('\0')), symbol.st_value);
  }
}

uint64_t File::address_of(Table table, std::string_view name) const {
  uint64_t found = 0;
  if (!mentions(table, name)) return found;
  for_each_function(table,
                    [&](std::string_view its_name, uint64_t address) { found = its_name == name ? address : found; });
  return found;
}

}  // namespace opscope::elf
