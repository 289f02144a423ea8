// TensorBoard's event files. A record is its length as 8 bytes, their checksum, an Event in
// Protocol Buffers' encoding, and its checksum.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <string>

#include <dlpar/core/utf8.hpp>
#include <dlpar/io/file.hpp>
#include <dlpar/io/formats/byte_order.hpp>
#include <dlpar/io/logs/log_runs.hpp>

namespace dlpar::detail {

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

/// Takes one off the front of `bytes`, of up to 56 bits.
inline Index take_varint(std::string_view& bytes) {
  Index value = 0;
  for (int shift = 0; shift < 56 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes[0]);
    bytes.remove_prefix(1);
    value |= Index{byte & 0x7F} << shift;
    if (byte < 0x80) break;
  }
  return value;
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

/// The start of a session hides what earlier files have from its step on.
inline std::string session_start() { return proto_field(7, "\x08\x01"); }

/// Shows `runs` the steps and losses in an event file, which another program may have written.
inline void read_events(const std::filesystem::path& path, Index run, LoggedRuns& runs) {
  constexpr std::size_t step_field = 9;  // It follows the time, unless the step is 0.
  constexpr std::size_t longest_needed = 64;
  const auto size = static_cast<std::uint64_t>(InputFile(path).size());
  std::ifstream in(path, std::ios::binary);
  for (std::string head(12, '\0'); in.read(head.data(), std::ssize(head));) {
    const std::string_view length_bytes(head.data(), 8);
    const std::uint64_t length = unsigned_from(length_bytes, std::endian::little);
    if (head.substr(8) != bytes_of(masked_crc(length_bytes)) || length > size) return;
    std::string event(std::min<std::uint64_t>(length, longest_needed), '\0');
    if (!in.read(event.data(), std::ssize(event))) return;
    in.ignore(static_cast<Index>(length - event.size() + sizeof(std::uint32_t)));
    if (event.size() <= step_field) continue;

    std::string_view content = std::string_view(event).substr(step_field);
    Index step = 0;
    if (content.starts_with('\x10')) {
      content.remove_prefix(1);
      step = take_varint(content);
    }
    if (content == session_start()) runs.forget_from(run, step);
    if (!content.starts_with('\x2A') || content.size() < sizeof(float)) continue;  // No summary
    float value = 0;
    std::memcpy(&value, content.data() + content.size() - sizeof value, sizeof value);
    const bool is_of_step = content == scalar_summary(step_loss_name, value);
    const bool is_of_epoch = content == scalar_summary(epoch_loss_name, value);
    runs.add(run, step, is_of_step ? step_loss_name : is_of_epoch ? epoch_loss_name : "", value);
  }
}

}  // namespace dlpar::detail
