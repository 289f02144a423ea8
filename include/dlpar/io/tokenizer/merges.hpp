// Byte-pair encoding: within a word, the pair of neighbours that is listed first becomes one token,
// until no pair is listed.
#pragma once

#include <cstdint>
#include <functional>
#include <queue>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include <dlpar/io/tokenizer/vocabulary.hpp>

namespace dlpar::detail {

class Merges {
 public:
  /// After all that were added before. Both are spelt as in the vocabulary's file.
  void add(const Vocabulary& vocabulary, std::string_view left, std::string_view right) {
    const auto token_of = [&](std::string_view spelling) {
      const std::optional<std::string> bytes = spelt_bytes(spelling);
      if (const auto token = bytes ? vocabulary.find(*bytes) : std::nullopt) return *token;
      throw Error(text("the merge \"", left, ' ', right, "\" needs \"", spelling,
                       "\", which is not in the vocabulary"));
    };
    const std::uint64_t pair = key_of(token_of(left), token_of(right));
    merges_[pair] = {added_++, token_of(std::string(left).append(right))};
  }

  /// In place. The queue keeps a long word, such as a line of Chinese, from taking quadratic time.
  void apply(std::vector<Token>& word) const {
    const Index size = std::ssize(word);
    std::vector<Neighbours> links(size);
    using Candidate = std::pair<Index, Index>;  // The rank, and the place of the left token.
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
    const auto merge_at = [&](Index left) -> const Merge* {
      if (left < 0 || links[left].after == size) return nullptr;
      const auto found = merges_.find(key_of(word[left], word[links[left].after]));
      return found == merges_.end() ? nullptr : &found->second;
    };
    const auto offer = [&](Index left) {
      if (const Merge* const merge = merge_at(left)) queue.emplace(merge->rank, left);
    };

    for (Index i = 0; i < size; ++i) {
      links[i] = {i - 1, i + 1};
      offer(i);
    }
    while (!queue.empty()) {
      const auto [rank, left] = queue.top();
      queue.pop();
      const Merge* const merge = merge_at(left);
      if (merge == nullptr || merge->rank != rank) continue;  // One of the two has changed since.
      const Index right = links[left].after;
      word[left] = merge->token;
      word[right] = merged_away;
      links[left].after = links[right].after;
      if (links[right].after < size) links[links[right].after].before = left;
      offer(links[left].before);
      offer(left);
    }
    std::erase(word, merged_away);
  }

 private:
  struct Merge {
    Index rank;
    Token token;
  };

  struct Neighbours {
    Index before;
    Index after;
  };

  static constexpr Token merged_away = -1;

  static std::uint64_t key_of(Token left, Token right) {
    return std::uint64_t{static_cast<std::uint32_t>(left)} << 32 |
           static_cast<std::uint32_t>(right);
  }

  std::unordered_map<std::uint64_t, Merge> merges_;
  Index added_ = 0;
};

}  // namespace dlpar::detail
