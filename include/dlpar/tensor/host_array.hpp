#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include <dlpar/core/index.hpp>

namespace dlpar::detail {

/// Zeroed, aligned host memory. The alignment depends on the size alone, never on compiler flags,
/// so code built with different flags may share it.
template <class T>
  requires std::is_trivially_copyable_v<T>
class HostArray {
 public:
  HostArray() = default;

  explicit HostArray(Index size) : size_(size) {
    if (size == 0) return;
    const std::size_t bytes = size * sizeof(T);
    const Release release{std::align_val_t{bytes >= huge_page ? huge_page : cache_line}};
    data_ = {static_cast<T*>(::operator new(bytes, release.alignment)), release};
#ifdef __linux__
    // Only a hint: kernels sweep many streams at once, which thrashes the TLB on small pages.
    if (bytes >= huge_page) madvise(data(), bytes / huge_page * huge_page, MADV_HUGEPAGE);
#endif
    std::memset(data(), 0, bytes);
  }

  T* data() const { return data_.get(); }
  Index size() const { return data_ ? size_ : 0; }
  std::span<T> span() const { return {data(), static_cast<std::size_t>(size())}; }

 private:
  static constexpr std::size_t cache_line = 64;
  static constexpr std::size_t huge_page = std::size_t{2} << 20;

  struct Release {
    std::align_val_t alignment;
    void operator()(T* data) const { ::operator delete(data, alignment); }
  };

  std::unique_ptr<T, Release> data_{nullptr, Release{}};
  Index size_ = 0;
};

}  // namespace dlpar::detail
