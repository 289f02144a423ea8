// Refusals that all ranks make together, so that they stay in step and may catch them and go on.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include <dlpar/comm/butterfly.hpp>

namespace dlpar::detail {

/// A number that must be the same on every rank.
struct Setting {
  const char* name;
  std::uint64_t value;

  Setting(const char* what, std::integral auto number)
      : name(what), value(static_cast<std::uint64_t>(number)) {}
};

/// Collective.
inline void require_agreement(Group& group, const char* operation,
                              std::initializer_list<Setting> settings) {
  // One reduction finds both extremes, since the least value has the greatest complement.
  constexpr std::size_t most_settings = 4;
  std::array<std::uint64_t, 2 * most_settings> extremes{};
  std::size_t i = 0;
  for (const Setting& setting : settings) {
    extremes.at(i++) = setting.value;
    extremes.at(i++) = ~setting.value;
  }
  Butterfly::all_reduce(group, std::span(extremes).first(i),
                        [](std::uint64_t a, std::uint64_t b) { return std::max(a, b); });
  i = 0;
  for (const Setting& setting : settings) {
    const std::uint64_t greatest = extremes[i++];
    const std::uint64_t least = ~extremes[i++];
    if (least == greatest) continue;
    throw Error(text(operation, ": the workers must agree on ", setting.name, ", but have ", least,
                     " and ", greatest));
  }
}

/// Collective: runs `work`, which must not communicate. If it throws a `Failure` on any rank, all
/// throw that of the lowest such rank.
template <std::derived_from<Error> Failure>
void fail_together(Group& group, FunctionRef<void()> work) {
  std::string message;
  std::array first_failed{group.size()};
  try {
    work();
  } catch (const Failure& failure) {
    message = failure.what();
    first_failed[0] = group.rank();
  }
  Butterfly::all_reduce(group, first_failed, [](int a, int b) { return std::min(a, b); });
  if (first_failed[0] == group.size()) return;

  std::array length{message.size()};
  Butterfly::broadcast(group, length, first_failed[0]);
  message.resize(length[0]);
  Butterfly::broadcast(group, message, first_failed[0]);
  throw Failure(message);
}

}  // namespace dlpar::detail
