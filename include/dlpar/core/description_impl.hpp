#pragma once

#include <map>
#include <utility>

#include <dlpar/core/compiled.hpp>
#include <dlpar/core/description.hpp>
#include <dlpar/core/utf8.hpp>

namespace dlpar::detail {

DLPAR_INLINE bool Difference::is_of_digests() const {
  return before.value_or("").starts_with('#') || now.value_or("").starts_with('#');
}

DLPAR_INLINE void Description::add(std::string key, std::string_view value, std::string title) {
  facts_.push_back({std::move(key), as_utf8(value), std::move(title)});
}

DLPAR_INLINE void Description::add_all(const Description& other, const std::string& prefix) {
  for (const Fact& fact : other.facts_)
    facts_.push_back(
        {prefix + fact.key, fact.value, fact.title.empty() ? "" : prefix + fact.title});
}

DLPAR_INLINE void Description::note_what_varies(const Description& again) {
  for (std::size_t i = 0; i < facts_.size() && i < again.facts_.size(); ++i) {
    if (facts_[i].value != again.facts_[i].value) facts_[i].value = Fact::varies;
  }
}

DLPAR_INLINE std::vector<Difference> Description::differences_from(
    const Description& before) const {
  std::map<std::string, std::string> left;
  for (const Fact& fact : before.facts_) left[fact.key] = fact.value;
  std::vector<Difference> found;
  for (const Fact& fact : facts_) {
    const std::string& title = fact.title.empty() ? fact.key : fact.title;
    const auto old = left.extract(fact.key);
    if (!old) {
      found.push_back({title, std::nullopt, fact.value});
    } else if (old.mapped() != fact.value && old.mapped() != Fact::varies &&
               fact.value != Fact::varies) {
      found.push_back({title, old.mapped(), fact.value});
    }
  }
  for (const auto& [key, value] : left) found.push_back({key, value, std::nullopt});
  return found;
}

DLPAR_INLINE std::string Description::packed() const {
  std::string bytes;
  for (const Fact& fact : facts_) bytes += text(fact.key, separator, fact.value, separator);
  return bytes;
}

DLPAR_INLINE Description Description::unpacked(std::string_view bytes) {
  const auto take = [&] {
    const std::string_view word = bytes.substr(0, bytes.find(separator));
    bytes.remove_prefix(word.size() + 1);
    return word;
  };
  Description description;
  while (!bytes.empty()) {
    const std::string key(take());
    description.add(key, take());
  }
  return description;
}

DLPAR_INLINE std::string summary_of(const std::vector<Difference>& differences) {
  constexpr std::size_t most = 4;
  std::string words;
  for (std::size_t i = 0; i < differences.size() && i < most; ++i) {
    const Difference& one = differences[i];
    words += text(i > 0 ? "; " : "", one.title,
                  one.is_of_digests() ? " differ"
                                      : text(" was ", one.before.value_or("absent"),
                                             ", and is now ", one.now.value_or("absent")));
  }
  return differences.size() > most ? text(words, "; and ", differences.size() - most, " more")
                                   : words;
}

}  // namespace dlpar::detail
