#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include <dlpar/comm/agreement.hpp>
#include <dlpar/comm/collectives/butterfly.hpp>
#include <dlpar/core/compiled.hpp>

namespace dlpar::detail {

DLPAR_INLINE void take_greatest(Group& group, std::span<std::uint64_t> values) {
  Butterfly::all_reduce(group, values,
                        [](std::uint64_t a, std::uint64_t b) { return std::max(a, b); });
}

DLPAR_INLINE std::string words_of(Group& group, int root, std::string words) {
  std::array length{words.size()};
  Butterfly::broadcast(group, length, root);
  words.resize(length[0]);
  Butterfly::broadcast(group, words, root);
  return words;
}

DLPAR_INLINE int compare(Group& group, const char* operation,
                         std::initializer_list<Setting> settings, bool failed) {
  // The greatest complement gives the least value.
  constexpr std::size_t most_settings = 6;
  std::array<std::uint64_t, 1 + 2 * most_settings> extremes{
      ~static_cast<std::uint64_t>(failed ? group.rank() : group.size())};
  std::size_t i = 1;
  for (const Setting& setting : settings) {
    extremes.at(i++) = setting.value;
    extremes.at(i++) = ~setting.value;
  }
  // Under its own name, so that ranks in different operations are told so.
  group.collective({.operation = *operation != '\0' ? operation : "check"},
                   [&] { take_greatest(group, std::span(extremes).first(i)); });
  i = 1;
  for (const Setting& setting : settings) {
    const std::uint64_t greatest = extremes[i++];
    const std::uint64_t least = ~extremes[i++];
    if (least == greatest) continue;
    if (setting.is_digest)
      throw Error(text(operation, ": the workers must agree on ", setting.name, ", but do not"));
    throw Error(text(operation, ": the workers must agree on ", setting.name, ", but have ", least,
                     " and ", greatest));
  }
  return static_cast<int>(~extremes[0]);
}

DLPAR_INLINE bool all_agree(Group& group, const char* operation, const Digest& digest) {
  std::array extremes{digest.value(), ~digest.value()};
  group.collective({.operation = operation}, [&] { take_greatest(group, extremes); });
  return extremes[0] == ~extremes[1];
}

DLPAR_INLINE bool all_agree(Group& group, const char* operation, const Description& description) {
  Digest digest;
  digest.add_text(description.packed());
  return all_agree(group, operation, digest);
}

DLPAR_INLINE void require_same(Group& group, const char* operation,
                               const Description& description) {
  if (group.size() == 1 || all_agree(group, operation, description)) return;
  const Description first = Description::unpacked(words_of(group, 0, description.packed()));
  fail_together<Error>(group, [&] {
    for (const Difference& one : description.differences_from(first)) {
      throw Error(text(operation, ": the workers must agree on ", one.title, ", but ",
                       one.is_of_digests()
                           ? text("those of rank 0 and rank ", group.rank(), " differ")
                           : text("rank 0 has ", one.before.value_or("none"), " and rank ",
                                  group.rank(), " has ", one.now.value_or("none"))));
    }
  });
}

DLPAR_INLINE void require_same_lines(Group& group, const char* operation, const char* what,
                                     const std::string& description) {
  const std::string first = words_of(group, 0, description);
  fail_together<Error>(group, [&] {
    if (description == first) return;
    std::size_t start = 0;
    for (std::size_t i = 0; i < std::min(first.size(), description.size()); ++i) {
      if (first[i] != description[i]) break;
      if (first[i] == '\n') start = i + 1;
    }
    const auto line = [start](std::string_view all) {
      return start == all.size() ? "no more" : all.substr(start, all.find('\n', start) - start);
    };
    throw Error(text(operation, ": the workers must agree on ", what, ", but rank 0 has ",
                     line(first), " and rank ", group.rank(), " has ", line(description)));
  });
}

}  // namespace dlpar::detail
