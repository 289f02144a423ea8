#pragma once

#include <cstddef>
#include <cstring>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include <dlpar/core/index.hpp>

namespace dlpar::detail {

inline constexpr std::size_t huge_page = std::size_t{2} << 20;

/// It depends on the size alone, never on compiler flags, so code built with different flags may
/// share memory.
constexpr std::align_val_t alignment_for(std::size_t bytes) {
  return std::align_val_t{bytes >= huge_page ? huge_page : 64};
}

[[gnu::noinline]] inline void* allocate_zeroed(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  void* const memory = ::operator new(bytes, alignment_for(bytes));
#ifdef __linux__
  // Only a hint: kernels sweep many streams at once, which thrashes the TLB on small pages.
  if (bytes >= huge_page) madvise(memory, bytes / huge_page * huge_page, MADV_HUGEPAGE);
#endif
  return std::memset(memory, 0, bytes);
}

/// Zeroed, aligned host memory.
template <class T>
  requires std::is_trivially_copyable_v<T>
class HostArray {
 public:
  HostArray() = default;

  explicit HostArray(Index size)
      : data_(static_cast<T*>(allocate_zeroed(size * sizeof(T)))), size_(size) {}

  HostArray(HostArray&& other) noexcept { *this = std::move(other); }
  HostArray& operator=(HostArray&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~HostArray() { ::operator delete(data_, alignment_for(size_ * sizeof(T))); }

  T* data() const { return data_; }
  Index size() const { return size_; }
  std::span<T> span() const { return {data_, static_cast<std::size_t>(size_)}; }

 private:
  T* data_ = nullptr;
  Index size_ = 0;
};

}  // namespace dlpar::detail
