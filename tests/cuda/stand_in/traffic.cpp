// Counts the memory that kernels touch. Under -fsanitize=kernel-address, g++ calls the functions
// below before every load and store. As a card's cache would, this counts a sector of 32 bytes at
// most once as read and once as written for each kernel.
#include <sys/mman.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "cuda/stand_in/traffic.hpp"

namespace {

constexpr int sector_bits = 5;
constexpr int chunk_bits = 26;
constexpr int address_bits = 47;

/// The last kernels to read and to write a sector.
using Stamps = std::array<std::uint16_t, 2>;

std::array<Stamps*, std::size_t{1} << (address_bits - chunk_bits)> chunks;
std::uint16_t kernels = 0;
thread_local bool is_in_kernel = false;
long bytes = 0;

void touch(std::uintptr_t address, std::size_t size, bool writes) {
  constexpr std::size_t sectors = std::size_t{1} << (chunk_bits - sector_bits);
  if (!is_in_kernel) return;
  for (auto sector = address >> sector_bits; sector << sector_bits < address + size; ++sector) {
    Stamps*& chunk = chunks[sector / sectors];
    if (chunk == nullptr)
      chunk = static_cast<Stamps*>(mmap(nullptr, sectors * sizeof(Stamps), PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    std::uint16_t& last = chunk[sector % sectors][writes ? 1 : 0];
    bytes += last != kernels ? 1 << sector_bits : 0;
    last = kernels;
  }
}

}  // namespace

void stand_in::meter_kernel(bool begins) {
  is_in_kernel = begins;
  if (begins) ++kernels;
}

long stand_in::metered_bytes() { return bytes; }

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#define DLPAR_ACCESS(size)                                                        \
  void __asan_load##size##_noabort(std::uintptr_t at) { touch(at, size, false); } \
  void __asan_store##size##_noabort(std::uintptr_t at) { touch(at, size, true); }

extern "C" {
DLPAR_ACCESS(1)
DLPAR_ACCESS(2)
DLPAR_ACCESS(4)
DLPAR_ACCESS(8)
DLPAR_ACCESS(16)
void __asan_loadN_noabort(std::uintptr_t at, std::size_t size) { touch(at, size, false); }
void __asan_storeN_noabort(std::uintptr_t at, std::size_t size) { touch(at, size, true); }
void __asan_handle_no_return() {}
void __asan_before_dynamic_init(const char* /*file*/) {}
void __asan_after_dynamic_init() {}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
