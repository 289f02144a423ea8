// Tokens such as <|endoftext|>, which are found in a text before it is cut into words.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include <dlpar/core/error.hpp>
#include <dlpar/core/function_ref.hpp>
#include <dlpar/core/utf8.hpp>
#include <dlpar/data/token.hpp>

namespace dlpar::detail {

struct AddedToken {
  Token token = 0;
  bool takes_space_before = false;
  bool takes_space_after = false;
  bool comes_second = false;  ///< It is looked for only in what the others leave.
};

/// Unicode's White_Space.
constexpr bool is_white_space(char32_t code) {
  return (code >= 9 && code <= 13) || code == ' ' || code == 0x85 || code == 0xA0 ||
         code == 0x1680 || (code >= 0x2000 && code <= 0x200A) || code == 0x2028 || code == 0x2029 ||
         code == 0x202F || code == 0x205F || code == 0x3000;
}

class AddedTokens {
 public:
  static constexpr std::size_t longest = 1024;

  /// In place of any that has the same content.
  void add(const std::string& content, const AddedToken& added) {
    if (content.empty() || content.size() > longest)
      throw Error(text("an added token must have from 1 to ", longest, " bytes"));
    tokens_[content] = added;
    lengths_.at(static_cast<unsigned char>(content[0])).insert(content.size());
  }

  const AddedToken* find(std::string_view content) const {
    const auto found = tokens_.find(content);
    return found == tokens_.end() ? nullptr : &found->second;
  }

  /// Hands over these tokens and the runs of text between them, in order. No run is empty.
  void split(std::string_view whole, FunctionRef<void(std::string_view)> take_run,
             FunctionRef<void(Token)> take_token) const {
    const auto split_again = [&](std::string_view run) {
      split_once(run, true, take_run, take_token);
    };
    split_once(whole, false, split_again, take_token);
  }

 private:
  /// The leftmost wins, and of those the longest.
  void split_once(std::string_view whole, bool is_second,
                  FunctionRef<void(std::string_view)> take_run,
                  FunctionRef<void(Token)> take_token) const {
    std::size_t taken = 0;
    for (std::size_t at = 0; at < whole.size();) {
      const auto [added, length] = longest_at(whole.substr(at), is_second);
      if (added == nullptr) {
        ++at;
        continue;
      }
      std::string_view run = whole.substr(taken, std::max(at, taken) - taken);
      while (added->takes_space_before && last_space(run) > 0) run.remove_suffix(last_space(run));
      if (!run.empty()) take_run(run);
      take_token(added->token);
      taken = at += length;
      while (added->takes_space_after && first_space(whole.substr(taken)) > 0)
        taken += first_space(whole.substr(taken));
    }
    if (taken < whole.size()) take_run(whole.substr(taken));
  }

  std::pair<const AddedToken*, std::size_t> longest_at(std::string_view rest,
                                                       bool is_second) const {
    for (const std::size_t length : lengths_[static_cast<unsigned char>(rest[0])]) {
      const AddedToken* const added =
          length <= rest.size() ? find(rest.substr(0, length)) : nullptr;
      if (added != nullptr && added->comes_second == is_second) return {added, length};
    }
    return {nullptr, 0};
  }

  /// Its bytes, or 0 if the first character is no space.
  static std::size_t first_space(std::string_view run) {
    const std::size_t length = run.empty() ? 0 : utf8_length(run);
    return length > 0 && is_white_space(code_point(run.substr(0, length))) ? length : 0;
  }

  static std::size_t last_space(std::string_view run) {
    for (std::size_t length = 1; length <= std::min<std::size_t>(run.size(), 3); ++length) {
      if (first_space(run.substr(run.size() - length)) == length) return length;
    }
    return 0;
  }

  std::map<std::string, AddedToken, std::less<>> tokens_;
  std::array<std::set<std::size_t, std::greater<>>, 256> lengths_;  // by their first byte
};

}  // namespace dlpar::detail
