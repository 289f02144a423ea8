// One long run of tokens, cut into samples whose target at each position is the next token.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <dlpar/data/adaptor.hpp>
#include <dlpar/data/token.hpp>

namespace dlpar {

/// Sample i is made of tokens iT to iT + T, where T is the context. Copies share the tokens.
class TokenDataset {
 public:
  /// Fills the span with the tokens from a place on. Workers call it at the same time.
  using Reader = std::function<void(Index, std::span<Index>)>;

  TokenDataset(Index tokens, Reader read, Index context)
      : tokens_(tokens), context_(context), read_(std::make_shared<const Reader>(std::move(read))) {
    detail::require_count("the context", context, 1, Shape::max_elements);
    if (tokens > context) return;
    throw Error(detail::text("a context of ", context, " needs at least ", context + 1,
                             " tokens, but there are ", tokens));
  }

  TokenDataset(std::vector<Token> tokens, Index context)
      : TokenDataset(holding<Token>(std::move(tokens), context)) {}

  /// Each byte is a token, so the vocabulary is 256.
  static TokenDataset of_bytes(std::string text, Index context) {
    return holding<unsigned char>(std::move(text), context);
  }

  /// Some consecutive samples, of which there must be at least one.
  TokenDataset slice(Range samples) const {
    detail::require_sample(samples.begin, size());
    detail::require_count("the end of a slice", samples.end, samples.begin + 1, size());
    auto shifted = [all = read_, shift = samples.begin * context_](
                       Index first, std::span<Index> out) { (*all)(shift + first, out); };
    return {samples.size() * context_ + 1, std::move(shifted), context_};
  }

  Index size() const { return (tokens_ - 1) / context_; }
  Shape input_shape() const { return {context_}; }
  Shape target_shape() const { return {context_}; }

  template <std::floating_point Scalar>
  void read_input(Index sample, std::span<Scalar> input) const {
    read(sample, 0, input);
  }

  template <class Target>
    requires std::floating_point<Target> || (std::integral<Target> && sizeof(Target) >= 4)
  void read_target(Index sample, std::span<Target> target) const {
    read(sample, 1, target);
  }

 private:
  template <class Stored, class Tokens>
  static TokenDataset holding(Tokens tokens, Index context) {
    const Index count = std::ssize(tokens);
    auto read = [held = std::move(tokens)](Index first, std::span<Index> out) {
      for (Index& token : out) token = static_cast<Stored>(held[first++]);
    };
    return {count, std::move(read), context};
  }

  template <class T>
  void read(Index sample, Index shift, std::span<T> out) const {
    detail::require_sample(sample, size());
    detail::require_room(std::ssize(out), input_shape());
    std::array<Index, 1024> buffer;
    for (Index done = 0; done < context_; done += std::ssize(buffer)) {
      const Index first = sample * context_ + shift + done;
      const auto run = std::span(buffer).first(std::min(std::ssize(buffer), context_ - done));
      (*read_)(first, run);
      for (Index i = 0; i < std::ssize(run); ++i) {
        if (run[i] < 0 || run[i] >= max_vocabulary) reject_token(first + i, run[i]);
        out[done + i] = static_cast<T>(run[i]);
      }
    }
  }

  [[noreturn]] static void reject_token(Index place, Index token) {
    throw Error(detail::text("token ", place, " is ", token, ", but tokens go from 0 to ",
                             max_vocabulary - 1));
  }

  Index tokens_;
  Index context_;
  std::shared_ptr<const Reader> read_;
};

}  // namespace dlpar
