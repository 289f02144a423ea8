#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

#include <dlpar/core/host_device.hpp>
#include <dlpar/core/index.hpp>

namespace dlpar {

/// Like `std::span`, for a device's memory. Nothing converts to it, so host memory cannot slip into
/// a kernel, and only a kernel may index it.
template <class T>
class DeviceSpan {
 public:
  using value_type = std::remove_const_t<T>;
  static constexpr bool on_device = true;

  DeviceSpan() = default;
  DLPAR_HOST_DEVICE explicit DeviceSpan(T* data, std::size_t size) : data_(data), size_(size) {}

  template <class U>
    requires std::same_as<const U, T>
  DLPAR_HOST_DEVICE DeviceSpan(const DeviceSpan<U>& other)
      : data_(other.data()), size_(other.size()) {}

  DLPAR_HOST_DEVICE T* data() const { return data_; }
  DLPAR_HOST_DEVICE std::size_t size() const { return size_; }
  DLPAR_HOST_DEVICE bool empty() const { return size_ == 0; }
  DLPAR_HOST_DEVICE T& operator[](Index i) const { return data_[i]; }

  DeviceSpan first(std::size_t count) const { return DeviceSpan(data_, count); }
  DeviceSpan subspan(std::size_t offset, std::size_t count) const {
    return DeviceSpan(data_ + offset, count);
  }
  DeviceSpan subspan(std::size_t offset) const { return subspan(offset, size_ - offset); }

 private:
  T* data_ = nullptr;
  std::size_t size_ = 0;
};

/// Owns device memory. `Cuda::allocate` makes one.
template <class T>
class DeviceArray {
 public:
  DeviceArray() = default;
  DeviceArray(std::shared_ptr<std::byte> memory, Index size)
      : memory_(std::move(memory)), size_(size) {}

  DeviceArray(DeviceArray&& other) noexcept { *this = std::move(other); }
  DeviceArray& operator=(DeviceArray&& other) noexcept {
    std::swap(memory_, other.memory_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~DeviceArray() = default;

  Index size() const { return size_; }
  DeviceSpan<T> span() const { return DeviceSpan<T>(reinterpret_cast<T*>(memory_.get()), size_); }

 private:
  std::shared_ptr<std::byte> memory_;
  Index size_ = 0;
};

}  // namespace dlpar
