// The safetensors format.

#include <dlpar/io/formats/safetensors_impl.hpp>

namespace dlpar::io {

template void Safetensors::convert(const Entry&, Index, std::span<float>) const;
template void Safetensors::convert(const Entry&, Index, std::span<double>) const;
template void Safetensors::convert(const Entry&, Index, std::span<long double>) const;

}  // namespace dlpar::io
