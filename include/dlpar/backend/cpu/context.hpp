#pragma once

#include <cstdint>
#include <optional>

#include <dlpar/backend/cpu/isa.hpp>
#include <dlpar/backend/cpu/kernels/kernel_table.hpp>
#include <dlpar/backend/cpu/panels.hpp>
#include <dlpar/core/team.hpp>

namespace dlpar {

enum class ConvolutionAlgorithm : std::uint8_t {
  automatic,       ///< The cheapest by a fixed cost rule; nothing is timed.
  direct,          ///< Never Winograd: slower, and with about a fifth of the rounding error.
  prefer_winograd  ///< Winograd wherever it applies, even where the cost rule advises against it.
};

struct CpuOptions {
  int threads = 1;  ///< Of this worker. They share its weights, and do not change the result.
  ConvolutionAlgorithm convolution = ConvolutionAlgorithm::automatic;
  std::optional<Isa> isa = std::nullopt;  ///< By default `DLPAR_ISA`, or else the fastest.
};

namespace detail::cpu {

template <class T, KernelScope Scope = KernelScope::all>
KernelTable<T> kernels_for(Isa isa);

/// What every operation runs on.
template <class T>
struct Context {
  explicit Context(const CpuOptions& options);

  /// It starts with the kernels of products alone, so that a program without convolution or
  /// pooling does not compile the others.
  Context& with_all_kernels() {
    if (kernels.max_pool == nullptr) kernels = kernels_for<T>(isa);
    return *this;
  }

  /// Deals the panels of `images` images to the team, as `task(image, channels)`.
  [[gnu::noinline]] void split_images(Index images, Index channels,
                                      FunctionRef<void(Index, Range)> task) {
    const Index panels = panels_in(channels);
    team.split(images * panels, [&](Range items, int) {
      for (Index image = items.begin / panels; image * panels < items.end; ++image) {
        const Index first = std::max<Index>(items.begin - image * panels, 0);
        const Index last = items.end - image * panels;
        task(image, {first * panel_width, std::min(last * panel_width, channels)});
      }
    });
  }

  Team team;
  Isa isa;
  ConvolutionAlgorithm convolution;
  KernelTable<T> kernels;
};

}  // namespace detail::cpu
}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/backend/cpu/context_impl.hpp>
#endif
