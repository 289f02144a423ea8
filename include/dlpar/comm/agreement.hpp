// Refusals that all ranks make together, so that they stay in step and may catch them and go on.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include <dlpar/comm/group.hpp>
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

/// Collective: each becomes the greatest that any rank has. All of the library's own checks use
/// this one reduction, so that a program compiles no other.
void take_greatest(Group& group, std::span<std::uint64_t> values);

/// Collective: `root`'s words, on every rank.
std::string words_of(Group& group, int root, std::string words);

/// Collective, in one reduction: throws if the settings differ, and else returns the lowest rank
/// that has `failed`, or the size of the group.
int compare(Group& group, const char* operation, std::initializer_list<Setting> settings,
            bool failed);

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
bool all_agree(Group& group, const char* operation, const Digest& digest);

bool all_agree(Group& group, const char* operation, const Description& description);

/// Collective: throws the first fact in which a rank differs from rank 0.
void require_same(Group& group, const char* operation, const Description& description);

/// Collective: throws the first line in which a rank's `description` of `what` is not rank 0's.
void require_same_lines(Group& group, const char* operation, const char* what,
                        const std::string& description);

}  // namespace dlpar::detail

#ifndef DLPAR_COMPILED
#include <dlpar/comm/agreement_impl.hpp>
#endif
