// A regular expression that cuts text into words. Tokenizers' files write these for Oniguruma, and
// PCRE2 runs them here.
#pragma once

#ifndef PCRE2_CODE_UNIT_WIDTH
#define PCRE2_CODE_UNIT_WIDTH 8
#endif
#include <pcre2.h>

#include <array>
#include <cstdint>
#include <memory>
#include <new>
#include <string>
#include <string_view>

#include <dlpar/core/error.hpp>

namespace dlpar::detail {

/// Throws what the two would read differently, rather than cut a text in other places.
inline std::string in_pcre_dialect(std::string_view pattern) {
  // PCRE2's own \s has U+180E, which Unicode no longer counts as white space.
  const std::string space = R"(\t-\r\x{85}\p{Z})";
  std::string out;
  bool in_class = false;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const std::string_view two = pattern.substr(i, 2);
    const auto refuse = [&](std::string_view what) {
      throw Error(text("has ", what, ", which is not supported"));
    };
    if (two == "\\s" || (two == "\\S" && !in_class)) {
      out += in_class ? space : text(two == "\\S" ? "[^" : "[", space, ']');
      ++i;
    } else if (two == "\\p" || two == "\\P") {
      const std::size_t end = std::min(pattern.find('}', i), pattern.size() - 1);
      out += pattern.substr(i, end + 1 - i);
      i = end;
    } else if (two[0] == '\\') {
      const bool is_letter = two.size() == 2 && (two[1] | 0x20) >= 'a' && (two[1] | 0x20) <= 'z';
      if (is_letter && two.find_first_of("dDfnrt") == std::string_view::npos) refuse(two);
      out += two;
      ++i;
    } else {
      if (in_class && two[0] == '[') refuse("a class inside a class");
      if (in_class ? two == "&&" : two == "}+" || two == "{," || two == "(*") refuse(two);
      if (two[0] == '[' || two[0] == ']') in_class = two[0] == '[';
      out += two[0];
    }
  }
  return out;
}

class WordPattern {
 public:
  static constexpr std::size_t longest = 4096;

  /// With `is_literal` it is a plain text to look for. Throws `Error`.
  explicit WordPattern(std::string_view pattern, bool is_literal = false) {
    if (pattern.size() > longest) throw Error(text("is longer than ", longest, " bytes"));
    const std::string own = is_literal ? std::string(pattern) : in_pcre_dialect(pattern);
    int error = 0;
    std::size_t place = 0;
    code_.reset(
        pcre2_compile_8(reinterpret_cast<PCRE2_SPTR8>(own.data()), own.size(),
                        PCRE2_UTF | (is_literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE),
                        &error, &place, nullptr));
    if (!code_) throw Error(text("is not a regular expression: ", cause_of(error)));
    std::uint32_t matches_nothing = 0;
    pcre2_pattern_info_8(code_.get(), PCRE2_INFO_MATCHEMPTY, &matches_nothing);
    if (matches_nothing != 0) throw Error("can match an empty text, which is not supported");
    pcre2_jit_compile_8(code_.get(), PCRE2_JIT_COMPLETE);  // Without it, matching is only slower.
  }

  /// What one thread needs in order to match.
  class Matcher {
   public:
    Matcher() {
      if (!data_) throw std::bad_alloc();
    }

    /// Of the first match from a place on; or an empty one at the end. `whole` must be UTF-8.
    Range next(const WordPattern& pattern, std::string_view whole, Index from) {
      const int found = pcre2_match_8(
          pattern.code_.get(), reinterpret_cast<PCRE2_SPTR8>(whole.data()), whole.size(), from,
          PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, data_.get(), nullptr);
      if (found == PCRE2_ERROR_NOMATCH) return {std::ssize(whole), std::ssize(whole)};
      if (found < 0) throw Error(text("the tokenizer's pattern gave up: ", cause_of(found)));
      const std::size_t* const ends = pcre2_get_ovector_pointer_8(data_.get());
      return {static_cast<Index>(ends[0]), static_cast<Index>(ends[1])};
    }

   private:
    std::unique_ptr<pcre2_match_data_8, void (*)(pcre2_match_data_8*)> data_{
        pcre2_match_data_create_8(1, nullptr), &pcre2_match_data_free_8};
  };

 private:
  static std::string cause_of(int error) {
    std::array<PCRE2_UCHAR8, 256> words{};
    pcre2_get_error_message_8(error, words.data(), words.size());
    return reinterpret_cast<const char*>(words.data());
  }

  std::unique_ptr<pcre2_code_8, void (*)(pcre2_code_8*)> code_{nullptr, &pcre2_code_free_8};
};

}  // namespace dlpar::detail
