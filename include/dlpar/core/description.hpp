// What a network, a run or a dataset is, as a list of facts that workers and files compare.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/core/compiled.hpp>
#include <dlpar/core/error.hpp>

namespace dlpar::detail {

/// Files keep the key and the value, so neither's wording may change.
struct Fact {
  /// The value of what is not the same twice, such as data with noise of its own. It equals any.
  static constexpr std::string_view varies = "#varies";

  std::string key;
  std::string value;       ///< It starts with '#' if it is a digest, which tells a user nothing.
  std::string title = {};  ///< For messages, in place of the key.
};

struct Difference {
  std::string title;
  std::optional<std::string> before;
  std::optional<std::string> now;

  bool is_of_digests() const;
};

class Description {
 public:
  void add(std::string key, std::string_view value, std::string title = {});

  /// Adds the facts of `other`, with `prefix` before their keys.
  void add_all(const Description& other, const std::string& prefix = {});

  const std::vector<Fact>& facts() const { return facts_; }
  bool empty() const { return facts_.empty(); }

  /// `again` describes the same thing a second time.
  void note_what_varies(const Description& again);

  /// In this one's order, and then what only `before` has.
  std::vector<Difference> differences_from(const Description& before) const;

  /// For another worker. Titles are left out.
  std::string packed() const;

  static Description unpacked(std::string_view bytes);

 private:
  static constexpr char separator = '\xFF';  // UTF-8 has no such byte.

  std::vector<Fact> facts_;
};

/// "layer 1 was ReLU, and is now Tanh; the inputs differ", of the first few.
std::string summary_of(const std::vector<Difference>& differences);

}  // namespace dlpar::detail

#ifndef DLPAR_COMPILED
#include <dlpar/core/description_impl.hpp>
#endif
