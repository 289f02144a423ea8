// A descriptor of cuDNN's graph API. Those that need no GPU are the real library's too, which so
// checks their attributes and the sizes of a convolution.
#pragma once

#include <cudnn.h>

#include <cstdint>
#include <cstring>
#include <map>
#include <vector>

#include "machine.hpp"

namespace stand_in {

struct Descriptor {
  template <class T>
  std::vector<T> all(cudnnBackendAttributeName_t name) const {
    require(attributes.contains(name), "a descriptor of cuDNN that lacks an attribute");
    const std::vector<char>& bytes = attributes.at(name);
    std::vector<T> values(bytes.size() / sizeof(T));
    std::memcpy(static_cast<void*>(values.data()), bytes.data(), bytes.size());
    return values;
  }
  template <class T>
  T one(cudnnBackendAttributeName_t name) const {
    return all<T>(name).at(0);
  }
  const Descriptor& part(cudnnBackendAttributeName_t name) const {
    return *static_cast<const Descriptor*>(one<void*>(name));
  }

  cudnnBackendDescriptorType_t kind;
  cudnnBackendDescriptor_t real = nullptr;
  std::map<cudnnBackendAttributeName_t, std::vector<char>> attributes = {};
  bool is_final = false;
  // Of an engine, its settings and a plan.
  const Descriptor* operation = nullptr;
  int engine = -1;
};

/// Queues the operation's product, by its definition.
void convolve(cudaStream_t stream, const Descriptor& operation, const Descriptor& addresses,
              bool on_tensor_cores);

}  // namespace stand_in
