// TensorBoard's event files. A record is its length as 8 bytes, their checksum, an Event in
// Protocol Buffers' encoding, and its checksum.
#pragma once

#include <array>

#include <bit>
#include <chrono>
#include <cstdint>
#include <iomanip>
#include <string>

#include <dlpar/io/json_text.hpp>
#include <dlpar/io/log.hpp>
#include <dlpar/io/log_file.hpp>

namespace dlpar {
namespace detail {

/// CRC-32C, masked as the format asks.
constexpr std::uint32_t masked_crc(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82F63B78;
  }
  return std::rotr(~crc, 15) + 0xA282EAD8;
}

template <class Number>
std::string bytes_of(Number value) {
  const auto bytes = std::bit_cast<std::array<char, sizeof value>>(value);
  return {bytes.begin(), bytes.end()};
}

inline std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

/// A string, or a message within another.
inline std::string proto_field(int number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

inline std::string event_record(double seconds, Index step, const std::string& content) {
  const std::string event = '\x09' + bytes_of(seconds) + '\x10' + varint(step) + content;
  const std::string length = bytes_of(std::uint64_t{event.size()});
  return length + bytes_of(masked_crc(length)) + event + bytes_of(masked_crc(event));
}

inline std::string scalar_summary(std::string_view name, double value) {
  return proto_field(5, proto_field(1, proto_field(1, as_utf8(name)) + '\x15' +
                                           bytes_of(static_cast<float>(value))));
}

class EventFile {
 public:
  EventFile(const std::filesystem::path& folder, Index steps_done) : file_(folder / new_name()) {
    file_.append(event_record(now(), 0, proto_field(3, "brain.Event:2")));
    // The start of a session hides what earlier files have from its step on.
    file_.append(event_record(now(), steps_done + 1, proto_field(7, "\x08\x01")));
  }

  void add(Index step, std::string_view name, double value) const {
    file_.append(event_record(now(), step, scalar_summary(name, value)));
  }

 private:
  static double now() {
    return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch())
        .count();
  }

  /// Files are read in the order of their names.
  static std::string new_name() {
    const auto microseconds = static_cast<Index>(now() * 1e6);
    return text("events.out.tfevents.", microseconds / 1'000'000, '.', std::setfill('0'),
                std::setw(6), microseconds % 1'000'000, '.', ::getpid());
  }

  LogFile file_;
};

}  // namespace detail

namespace io {

/// Its path is the run's folder, which is made if need be.
using TensorBoardLog = Log<detail::EventFile>;

}  // namespace io
}  // namespace dlpar
