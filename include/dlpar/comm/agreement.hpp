// Refusals that all ranks make together, so that they stay in step and may catch them and go on.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include <dlpar/comm/collectives/butterfly.hpp>
#include <dlpar/core/description.hpp>
#include <dlpar/core/digest.hpp>

namespace dlpar::detail {

/// A number that must be the same on every rank.
struct Setting {
  const char* name;
  std::uint64_t value;
  bool is_digest = false;

  Setting(const char* what, std::integral auto number)
      : name(what), value(static_cast<std::uint64_t>(number)) {}
  Setting(const char* what, const Digest& digest)
      : name(what), value(digest.value()), is_digest(true) {}
};

/// Collective: `root`'s words, on every rank.
inline std::string words_of(Group& group, int root, std::string words) {
  std::array length{words.size()};
  Butterfly::broadcast(group, length, root);
  words.resize(length[0]);
  Butterfly::broadcast(group, words, root);
  return words;
}

/// Collective, in one reduction: throws if the settings differ, and else returns the lowest rank
/// that has `failed`, or the size of the group.
inline int compare(Group& group, const char* operation, std::initializer_list<Setting> settings,
                   bool failed) {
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
  group.collective({.operation = *operation != '\0' ? operation : "check"}, [&] {
    Butterfly::all_reduce(group, std::span(extremes).first(i),
                          [](std::uint64_t a, std::uint64_t b) { return std::max(a, b); });
  });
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

/// Collective: runs `work`, which must not communicate. If it throws a `Failure` on any rank, all
/// throw that of the lowest such rank; any other exception fails the job. The `settings` of an
/// `operation` are compared in the same messages.
template <std::derived_from<Error> Failure>
void fail_together(Group& group, FunctionRef<void()> work, const char* operation = "",
                   std::initializer_list<Setting> settings = {}) {
  std::string message;
  bool failed = false;
  group.abort_on_failure([&] {
    try {
      work();
    } catch (const Failure& failure) {
      message = failure.what();
      failed = true;
    }
  });
  const int first_failed = compare(group, operation, settings, failed);
  if (first_failed < group.size()) throw Failure(words_of(group, first_failed, message));
}

/// Collective.
inline void require_agreement(Group& group, const char* operation,
                              std::initializer_list<Setting> settings) {
  compare(group, operation, settings, false);
}

/// Collective.
inline bool all_agree(Group& group, const char* operation, const Digest& digest) {
  std::array extremes{digest.value(), ~digest.value()};
  group.collective({.operation = operation}, [&] {
    Butterfly::all_reduce(group, extremes,
                          [](std::uint64_t a, std::uint64_t b) { return std::max(a, b); });
  });
  return extremes[0] == ~extremes[1];
}

inline bool all_agree(Group& group, const char* operation, const Description& description) {
  Digest digest;
  digest.add_text(description.packed());
  return all_agree(group, operation, digest);
}

/// Collective: throws the first fact in which a rank differs from rank 0.
inline void require_same(Group& group, const char* operation, const Description& description) {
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

/// Collective: throws the first line in which a rank's `description` of `what` is not rank 0's.
inline void require_same_lines(Group& group, const char* operation, const char* what,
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
