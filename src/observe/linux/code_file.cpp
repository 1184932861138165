#include "observe/linux/code_file.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "observe/function_name.h"

namespace opscope::observe {
namespace {

using Base = Recipe::Base;

// DWARF's numbers of the registers.
#if defined(__aarch64__)
constexpr uint64_t kDwarfFramePointer = 29, kDwarfStackPointer = 31, kDwarfLink = 30;
#else
constexpr uint64_t kDwarfFramePointer = 6, kDwarfStackPointer = 7, kDwarfLink = UINT64_MAX;
#endif

// This finds separate debug files only on the machine's own disk. The standard one would also ask a debuginfod server.
constexpr Dwfl_Callbacks kCallbacks = {nullptr, dwfl_build_id_find_debuginfo, dwfl_offline_section_address, nullptr};

template <class T>
using Allocated = std::unique_ptr<T, decltype([](void* memory) { std::free(memory); })>;

Base base_of_register(uint64_t number) {
  return number == kDwarfStackPointer   ? Base::kStackPointer
         : number == kDwarfFramePointer ? Base::kFramePointer
         : number == kDwarfLink         ? Base::kLinkRegister
                                        : Base::kUnknown;
}

// It knows the expressions that compilers write for ordinary frames, realigned stacks and signal handlers.
Recipe recipe_of(std::span<const Dwarf_Op> operations, bool gives_address) {
  Recipe recipe{Base::kUnknown, 0, gives_address};
  for (const Dwarf_Op& operation : operations) {
    const auto number = static_cast<int64_t>(operation.number);
    if (operation.atom >= DW_OP_breg0 && operation.atom <= DW_OP_breg31) {
      recipe = {base_of_register(operation.atom - DW_OP_breg0), number, gives_address};
    } else if (operation.atom == DW_OP_bregx) {
      recipe = {base_of_register(operation.number), static_cast<int64_t>(operation.number2), gives_address};
    } else if (operation.atom == DW_OP_call_frame_cfa) {
      recipe.base = Base::kFrameAddress;
    } else if (operation.atom == DW_OP_plus_uconst) {
      recipe.offset += number;
    } else if (operation.atom == DW_OP_deref && !recipe.is_stored) {
      recipe.is_stored = true;
    } else {
      return {};
    }
  }
  return recipe;
}

Recipe recipe_for_register(Dwarf_Frame* frame, int number) {
  std::array<Dwarf_Op, 3> room{};
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_frame_register(frame, number, room.data(), &operations, &count) != 0) return {};
  const bool is_unchanged = count == 0 && !operations;
  return is_unchanged ? Recipe{base_of_register(static_cast<uint64_t>(number))} : recipe_of({operations, count}, true);
}

// The compiler's own, whose lines would say only that some vector instruction ran.
bool is_header_of_intrinsics(std::string_view path) { return path.ends_with("intrin.h") || path.ends_with("_neon.h"); }

// Moves a place within an inlined intrinsic to the line that calls it.
void climb_out_of_intrinsics(Dwarf_Die* unit, Dwarf_Addr address, const char*& file, int& line) {
  Dwarf_Files* files = nullptr;
  if (dwarf_getsrcfiles(unit, &files, nullptr) != 0) return;
  Dwarf_Die entry;
  for (int status = dwarf_child(unit, &entry); status == 0;) {
    const bool encloses = dwarf_haspc(&entry, address) > 0;
    if (encloses && dwarf_tag(&entry) == DW_TAG_inlined_subroutine) {
      Dwarf_Attribute attribute;
      Dwarf_Word file_number = 0;
      Dwarf_Word call_line = 0;
      dwarf_formudata(dwarf_attr(&entry, DW_AT_call_file, &attribute), &file_number);
      dwarf_formudata(dwarf_attr(&entry, DW_AT_call_line, &attribute), &call_line);
      const char* caller = dwarf_filesrc(files, file_number, nullptr, nullptr);
      if (!caller || is_header_of_intrinsics(caller)) return;
      file = caller;
      line = static_cast<int>(call_line);
    }
    status = encloses ? dwarf_child(&entry, &entry) : dwarf_siblingof(&entry, &entry);
  }
}

}  // namespace

struct CodeFile::Contents {
  struct Symbol {
    uint64_t address = 0;
    uint64_t bytes = 0;
    const char* name = nullptr;
  };

  // 0 if the place is not loaded.
  uint64_t address_of(uint64_t place) const {
    for (const GElf_Phdr& segment : segments) {
      if (place - segment.p_offset < segment.p_filesz) return place - segment.p_offset + segment.p_vaddr + bias;
    }
    return 0;
  }

  // elfutils' own search goes through all symbols for each address.
  void sort_symbols() {
    const int count = dwfl_module_getsymtab(module);
    for (int index = 1; index < count; ++index) {
      GElf_Sym symbol;
      GElf_Addr address = 0;
      const char* name = dwfl_module_getsym_info(module, index, &symbol, &address, nullptr, nullptr, nullptr);
      if (name && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size > 0)
        symbols.push_back({address, symbol.st_size, name});
    }
    // Of several names for one function, the plainest comes last, and is found: `memcpy`, not `__GI_memcpy`.
    std::ranges::sort(symbols, [](const Symbol& a, const Symbol& b) {
      return a.address != b.address ? a.address < b.address : std::strlen(a.name) > std::strlen(b.name);
    });
  }

  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session{dwfl_begin(&kCallbacks), dwfl_end};
  Dwfl_Module* module = nullptr;
  GElf_Addr bias = 0;
  std::vector<GElf_Phdr> segments;
  std::vector<Symbol> symbols;
};

CodeFile::CodeFile(const std::string& path) : contents_(std::make_unique<Contents>()) {
  Contents& file = *contents_;
  file.module = dwfl_report_elf(file.session.get(), "", path.c_str(), -1, 0, true);
  dwfl_report_end(file.session.get(), nullptr, nullptr);
  Elf* elf = file.module ? dwfl_module_getelf(file.module, &file.bias) : nullptr;
  size_t count = 0;
  if (!elf || elf_getphdrnum(elf, &count) != 0) return;
  for (size_t index = 0; index < count; ++index) {
    GElf_Phdr segment;
    if (gelf_getphdr(elf, static_cast<int>(index), &segment) && segment.p_type == PT_LOAD)
      file.segments.push_back(segment);
  }
  file.sort_symbols();
}

CodeFile::~CodeFile() = default;

UnwindRule CodeFile::rule_at(uint64_t place) const {
  const uint64_t address = contents_->address_of(place);
  Dwarf_Addr bias = 0;
  Dwarf_CFI* table = address ? dwfl_module_eh_cfi(contents_->module, &bias) : nullptr;
  Dwarf_Frame* frame = nullptr;
  if (!table || dwarf_cfi_addrframe(table, address - bias, &frame) != 0) return {};
  const Allocated<Dwarf_Frame> owned(frame);
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_frame_cfa(frame, &operations, &count) != 0) return {};
  return {recipe_of({operations, count}, false),
          recipe_for_register(frame, dwarf_frame_info(frame, nullptr, nullptr, nullptr)),
          recipe_for_register(frame, kDwarfFramePointer)};
}

std::string CodeFile::function_at(uint64_t place) const {
  const uint64_t address = contents_->address_of(place);
  const auto after = std::ranges::upper_bound(contents_->symbols, address, {}, &Contents::Symbol::address);
  if (after == contents_->symbols.begin() || address - after[-1].address >= after[-1].bytes) return "";
  const char* name = after[-1].name;
  const Allocated<char> demangled(
      std::string_view(name).starts_with("_Z") ? abi::__cxa_demangle(name, nullptr, nullptr, nullptr) : nullptr);
  return short_function_name(demangled ? demangled.get() : name);
}

std::string CodeFile::source_at(uint64_t place) const {
  const uint64_t address = contents_->address_of(place);
  Dwfl_Line* entry = address ? dwfl_module_getsrc(contents_->module, address) : nullptr;
  int line = 0;
  const char* file = entry ? dwfl_lineinfo(entry, nullptr, &line, nullptr, nullptr, nullptr) : nullptr;
  if (!file) return "";
  Dwarf_Addr bias = 0;
  if (Dwarf_Die* unit =
          is_header_of_intrinsics(file) ? dwfl_module_addrdie(contents_->module, address, &bias) : nullptr)
    climb_out_of_intrinsics(unit, address - bias, file, line);
  return fmt::format("{}:{}", base::file_name_of(file), line);
}

}  // namespace opscope::observe
