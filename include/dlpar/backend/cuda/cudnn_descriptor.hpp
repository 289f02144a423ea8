// An object of cuDNN's graph API: it is given attributes, is finalised, and can then be asked.
#pragma once

#include <cudnn.h>

#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include <dlpar/core/error.hpp>
#include <dlpar/core/index.hpp>

namespace dlpar::detail::gpu {

inline void check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS)
    throw DeviceError(text("cuDNN: ", cudnnGetErrorString(status)));
}

class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t kind) {
    cudnnBackendDescriptor_t made = nullptr;
    check(cudnnBackendCreateDescriptor(kind, &made));
    own_.reset(made);
  }

  cudnnBackendDescriptor_t handle() const { return own_.get(); }

  void set(Name name, Type type, const void* values, Index count = 1) const {
    check(cudnnBackendSetAttribute(handle(), name, type, count, values));
  }
  void set(Name name, std::initializer_list<std::int64_t> numbers) const {
    set(name, CUDNN_TYPE_INT64, numbers.begin(), std::ssize(numbers));
  }
  /// That must outlive this one.
  void set(Name name, const Descriptor& part) const {
    cudnnBackendDescriptor_t raw = part.handle();
    set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, static_cast<const void*>(&raw));
  }

  /// False if cuDNN cannot do what it describes.
  bool try_to_finalise() const { return cudnnBackendFinalize(handle()) == CUDNN_STATUS_SUCCESS; }
  void finalise() const { check(cudnnBackendFinalize(handle())); }

  /// Returns how many there are; or without any room, how many there may be.
  Index get(Name name, Type type, void* values, Index room = 1) const {
    std::int64_t count = 0;
    check(cudnnBackendGetAttribute(handle(), name, type, room, &count, values));
    return count;
  }
  Index number(Name name) const {
    std::int64_t value = 0;
    get(name, CUDNN_TYPE_INT64, &value);
    return value;
  }
  /// Fills them. Returns how many.
  Index get(Name name, std::span<const Descriptor> parts) const {
    std::vector<cudnnBackendDescriptor_t> raw;
    for (const Descriptor& part : parts) raw.push_back(part.handle());
    return get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, static_cast<void*>(raw.data()),
               std::ssize(raw));
  }

 private:
  struct Destroy {
    void operator()(cudnnBackendDescriptor_t own) const { cudnnBackendDestroyDescriptor(own); }
  };

  std::unique_ptr<std::remove_pointer_t<cudnnBackendDescriptor_t>, Destroy> own_;
};

}  // namespace dlpar::detail::gpu
