// Optional, for programs of many source files. Include this in each of them, and in exactly one
// write DLPAR_COMPILE_KERNELS(float); the vector kernels are then compiled once, not in every file.
#pragma once

#include <dlpar/backend/cpu/kernels/kernel_table.hpp>

#define DLPAR_COMPILE_KERNELS(T) \
  template dlpar::detail::cpu::KernelTable<T> dlpar::detail::cpu::kernels_for<T>(dlpar::Isa)

extern DLPAR_COMPILE_KERNELS(float);
extern DLPAR_COMPILE_KERNELS(double);
