// Arithmetic on subnormal numbers, those below 1e-38 in `float`, is up to a hundred times slower.
// Momentum decays into them, and so do the gradients of samples that are already learnt.
#pragma once

#include <cstdint>

namespace dlpar::detail {

/// While it lives, this thread rounds subnormal results to zero or, given `false`, does not.
class FlushSubnormals {
 public:
  explicit FlushSubnormals(bool flushes = true) : did_flush_(is_on()) { turn(flushes); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals() { turn(did_flush_); }

  static bool is_on() { return (control() & flush_bit) != 0; }

 private:
  static void turn(bool on) {
    if (on != is_on()) set_control(control() ^ flush_bit);
  }

#if defined(__x86_64__)
  static constexpr std::uint32_t flush_bit = 1 << 15;  // FTZ, in MXCSR
  static std::uint32_t control() {
    std::uint32_t bits = 0;
    asm volatile("stmxcsr %0" : "=m"(bits));
    return bits;
  }
  static void set_control(std::uint32_t bits) { asm volatile("ldmxcsr %0" ::"m"(bits) : "memory"); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t flush_bit = 1 << 24;  // FZ, in FPCR
  static std::uint64_t control() {
    std::uint64_t bits = 0;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static void set_control(std::uint64_t bits) {
    asm volatile("msr fpcr, %0" ::"r"(bits) : "memory");
  }
#else
  static constexpr int flush_bit = 0;
  static int control() { return 0; }
  static void set_control(int /*bits*/) {}
#endif

  bool did_flush_;
};

}  // namespace dlpar::detail
