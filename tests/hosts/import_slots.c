// A library by which a host sees which of its calls to ggml and llama.cpp have been redirected. For 64-bit systems.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

// An address that is in no file is code that someone made at run time.
void print_if_hooked(const char* name, const void* function) {
  Dl_info place;
  if (function && (!dladdr(function, &place) || strstr(place.dli_fname, "libopscope"))) printf("hooked %s\n", name);
  fflush(stdout);
}

static size_t dynamic_value(const struct dl_phdr_info* module, ElfW(Sxword) tag) {
  for (int i = 0; i < module->dlpi_phnum; ++i) {
    if (module->dlpi_phdr[i].p_type != PT_DYNAMIC) continue;
    const ElfW(Dyn)* entry = (const ElfW(Dyn)*)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr);
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
  }
  return 0;
}

// glibc has already added the module's base to the addresses in its dynamic section.
static void check_table(const struct dl_phdr_info* module, ElfW(Sxword) table_tag, ElfW(Sxword) size_tag) {
  const ElfW(Rela)* table = (const ElfW(Rela)*)dynamic_value(module, table_tag);
  const ElfW(Sym)* symbols = (const ElfW(Sym)*)dynamic_value(module, DT_SYMTAB);
  const char* names = (const char*)dynamic_value(module, DT_STRTAB);
  for (size_t i = 0; i < dynamic_value(module, size_tag) / sizeof *table; ++i) {
    const char* name = names + symbols[ELF64_R_SYM(table[i].r_info)].st_name;
    if (strncmp(name, "ggml_", 5) == 0 || strncmp(name, "llama_", 6) == 0)
      print_if_hooked(name, *(void**)(module->dlpi_addr + table[i].r_offset));
  }
}

static int check_module(struct dl_phdr_info* module, size_t size, void* unused) {
  (void)size, (void)unused;
  check_table(module, DT_JMPREL, DT_PLTRELSZ);
  check_table(module, DT_RELA, DT_RELASZ);
  return 0;
}

// Looks at the import slots of the program and of every library.
void print_hooked_imports(void) { dl_iterate_phdr(check_module, NULL); }
