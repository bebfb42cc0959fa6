#include "codegen/cpu/link.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "support/cache_line.hpp"
#include "support/diagnostics.hpp"

namespace braze::codegen::cpu {
namespace {

constexpr int64_t stub_bytes = 8;  // and then the address that it jumps to

template <class T>
std::vector<T> table_in(std::string_view bytes) {
  std::vector<T> table(bytes.size() / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(table.data()), table.size() * sizeof(T));
  return table;
}

/// Adds `value` to the field of `bits` bits at `position` in the word at `place`.
void patch(char* place, int64_t value, int bits, int position) {
  uint32_t word = 0;
  std::memcpy(&word, place, sizeof word);
  word |= static_cast<uint32_t>(value & ((int64_t{1} << bits) - 1)) << position;
  std::memcpy(place, &word, sizeof word);
}

/// `place` and `target` count from the start of the image, which lies on a page.
void relocate(std::string& image, uint32_t type, int64_t place, int64_t target) {
  constexpr int page_bits = 12;
  const int64_t within_page = target % (1 << page_bits);
  const int64_t pages = (target >> page_bits) - (place >> page_bits);
  char* word = &image[place];
  switch (type) {
    case R_X86_64_PC32:
    case R_X86_64_PLT32:
    case R_AARCH64_PREL32: return patch(word, target - place, 32, 0);
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26:
      support::require(std::abs(target - place) < int64_t{1} << 27, "a program's code for AArch64 exceeds 128 MB");
      return patch(word, (target - place) >> 2, 26, 0);
    case R_AARCH64_ADR_PREL_PG_HI21: patch(word, pages, 2, 29); return patch(word, pages >> 2, 19, 5);
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: return patch(word, within_page, page_bits, 10);
    case R_AARCH64_LDST16_ABS_LO12_NC: return patch(word, within_page >> 1, page_bits, 10);
    case R_AARCH64_LDST32_ABS_LO12_NC: return patch(word, within_page >> 2, page_bits, 10);
    case R_AARCH64_LDST64_ABS_LO12_NC: return patch(word, within_page >> 3, page_bits, 10);
    case R_AARCH64_LDST128_ABS_LO12_NC: return patch(word, within_page >> 4, page_bits, 10);
    default: support::internal_error(fmt::format("a kernel has a relocation of type {}", type));
  }
}

}  // namespace

int64_t ImageLinker::append(std::string_view bytes, int64_t alignment) {
  const int64_t start = (std::ssize(image) + alignment - 1) / alignment * alignment;
  image.resize(start);
  image += bytes;
  return start;
}

int64_t ImageLinker::stub_for(std::string_view function, int machine) {
  using namespace std::string_view_literals;
  constexpr std::string_view on_x86 = "\xff\x25\x02\0\0\0\xcc\xcc"sv;  // jmp *2(%rip)
  constexpr std::string_view on_arm = "\x50\0\0\x58\0\x02\x1f\xd6"sv;  // ldr x16, 8; br x16
  const auto [entry, is_new] = imports.try_emplace(std::string(function));
  if (is_new) {
    append(machine == EM_X86_64 ? on_x86 : on_arm, stub_bytes);
    entry->second = append(std::string(sizeof(uint64_t), 0), 1);
  }
  return entry->second - stub_bytes;
}

int64_t ImageLinker::add(std::string_view object) {
  const Elf64_Ehdr header = table_in<Elf64_Ehdr>(object.substr(0, sizeof header)).at(0);
  const auto sections = table_in<Elf64_Shdr>(object.substr(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)));
  auto contents = [&](const Elf64_Shdr& section) { return object.substr(section.sh_offset, section.sh_size); };

  constexpr int64_t left_out = -1;
  std::vector<int64_t> starts(sections.size(), left_out);
  std::vector<Elf64_Sym> symbols;
  std::string_view names;
  for (size_t i = 0; i < sections.size(); ++i) {
    const Elf64_Shdr& section = sections[i];
    support::ensure((section.sh_flags & SHF_WRITE) == 0, "a kernel has data that it writes to");
    // A kernel starts on a cache line, as it does on a page under `jit`, so its loops lie alike.
    if ((section.sh_flags & SHF_ALLOC) != 0 && section.sh_type == SHT_PROGBITS)
      starts[i] = append(contents(section), std::max<int64_t>(static_cast<int64_t>(section.sh_addralign), cache_line));
    if (section.sh_type != SHT_SYMTAB) continue;
    symbols = table_in<Elf64_Sym>(contents(section));
    names = contents(sections.at(section.sh_link));
  }
  auto address_of = [&](const Elf64_Sym& symbol) {
    if (symbol.st_shndx == SHN_UNDEF)
      return stub_for(names.substr(symbol.st_name, names.find('\0', symbol.st_name) - symbol.st_name),
                      header.e_machine);
    return starts.at(symbol.st_shndx) + static_cast<int64_t>(symbol.st_value);
  };

  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_RELA || starts.at(section.sh_info) == left_out) continue;
    for (const auto [offset, info, addend] : table_in<Elf64_Rela>(contents(section))) {
      const int64_t target = address_of(symbols.at(ELF64_R_SYM(info))) + addend;
      relocate(image, ELF64_R_TYPE(info), starts[section.sh_info] + static_cast<int64_t>(offset), target);
    }
  }
  const auto kernel = std::ranges::find_if(symbols, [](const Elf64_Sym& symbol) {
    return ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL && symbol.st_shndx != SHN_UNDEF;
  });
  support::ensure(kernel != symbols.end(), "an object has no kernel");
  return address_of(*kernel);
}

}  // namespace braze::codegen::cpu
