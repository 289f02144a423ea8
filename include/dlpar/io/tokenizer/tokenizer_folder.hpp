// Reads the tokenizer of a Hugging Face folder: tokenizer.json, or else GPT-2's vocab.json and
// merges.txt, and then what `transformers` keeps beside those.
#pragma once

#include <charconv>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

#include <dlpar/io/folder.hpp>
#include <dlpar/io/tokenizer/tokenizer_json.hpp>

namespace dlpar::detail {

class TokenizerFolder {
 public:
  explicit TokenizerFolder(std::filesystem::path folder)
      : folder_(std::move(folder)), is_described_(has("tokenizer.json")) {}

  TokenizerParts read() && {
    if (is_described_) {
      parts_ = TokenizerJson::read(folder_ / "tokenizer.json");
    } else {
      read_gpt2_files();
    }
    read_if_there("tokenizer_config.json", [&](const JsonPlace& top) { read_settings(top); });
    read_if_there("special_tokens_map.json", [&](const JsonPlace& top) { read_named_tokens(top); });
    return std::move(parts_);
  }

 private:
  /// A link that leads nowhere counts, so that it is reported.
  bool has(const char* name) const { return has_file(folder_, name); }

  void read_if_there(const char* name, FunctionRef<void(const JsonPlace&)> use) const {
    if (has(name)) read_json(folder_ / name, use, largest_tokenizer_mib);
  }

  void read_gpt2_files() {
    if (!has("vocab.json") || !has("merges.txt"))
      reject_file(folder_, "has neither tokenizer.json, nor vocab.json with merges.txt");
    require_gpt2();
    read_if_there("vocab.json",
                  [&](const JsonPlace& top) { read_vocabulary(top, parts_.vocabulary); });
    read_merges(folder_ / "merges.txt");
    parts_.cut_as_gpt2();
    if (const auto token = parts_.vocabulary.find(gpt2_end)) parts_.add_token(gpt2_end, {*token});
    read_if_there("added_tokens.json", [&](const JsonPlace& top) {
      for (const std::string& content : top.keys())
        parts_.add_token(content, {.token = token_at(top.at(content)), .comes_second = true});
    });
  }

  /// Others have these two files too, but cut a text in ways that only their code knows.
  void require_gpt2() const {
    bool is_named = false;
    const auto require = [&](const char* file, const char* key, std::string_view start) {
      read_if_there(file, [&](const JsonPlace& top) {
        const std::optional<JsonPlace> name = setting_of(top, key);
        is_named = name.has_value();
        if (name && !name->as<std::string>().starts_with(start))
          refuse_choice(*name, "only GPT-2's tokenizer without a tokenizer.json");
      });
    };
    require("tokenizer_config.json", "tokenizer_class", "GPT2Tokenizer");
    if (!is_named) require("config.json", "model_type", "gpt2");
  }

  void read_merges(const std::filesystem::path& path) {
    require_at_most(path, largest_tokenizer_mib);
    const std::string content = read_text(path);
    std::string_view rest = content;
    for (Index number = 1; !rest.empty(); ++number) {
      const std::string_view whole = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(whole.size() + 1, rest.size()));
      const std::string_view line = trimmed(whole);
      if (line.empty() || line.starts_with("#version")) continue;
      try {
        add_merge(line, parts_);
      } catch (const Error& error) {
        reject_file(path, "line ", number, ": ", error.what());
      }
    }
  }

  void read_settings(const JsonPlace& top) {
    refuse_flag(top, "split_special_tokens");
    parts_.adds_space = flag_of(top, "add_prefix_space", parts_.adds_space);
    if (const auto added = setting_of(top, "added_tokens_decoder")) {
      for (const std::string& number : added->keys()) {
        const JsonPlace entry = added->at(number);
        parts_.add_token(entry.at("content").as<std::string>(),
                         added_token(entry, token_named(number, entry)));
      }
    }
    read_named_tokens(top);
    if (is_described_) return;  // Its post-processor has said what goes around a text.
    if (flag_of(top, "add_bos_token")) parts_.before = {end_token(top, "bos_token")};
    if (flag_of(top, "add_eos_token")) parts_.after = {end_token(top, "eos_token")};
  }

  static Token token_named(const std::string& number, const JsonPlace& entry) {
    Token token = -1;
    const char* const end = number.data() + number.size();
    if (std::from_chars(number.data(), end, token).ptr != end || token < 0 ||
        token >= max_vocabulary)
      entry.reject(text("must be named by a number below ", max_vocabulary));
    return token;
  }

  Token end_token(const JsonPlace& top, const std::string& key) {
    if (const auto named = setting_of(top, key)) return add_named(*named);
    if (const AddedToken* const added = parts_.added.find(gpt2_end)) return added->token;
    top.reject(text("needs \"", key, '"'));
  }

  void read_named_tokens(const JsonPlace& top) {
    for (const char* const role : {"bos", "eos", "unk", "sep", "pad", "cls", "mask"}) {
      if (const auto named = setting_of(top, text(role, "_token"))) add_named(*named);
    }
    for (const char* const key : {"additional_special_tokens", "extra_special_tokens"}) {
      const std::optional<JsonPlace> more = setting_of(top, key);
      if (!more) continue;
      if (more->is_list()) {
        for (const JsonPlace& named : more->items()) add_named(named);
      } else {
        for (const std::string& name : more->keys()) add_named(more->at(name));
      }
    }
  }

  /// A token that has a role is never cut up. It is given by its text, alone or with its settings.
  Token add_named(const JsonPlace& named) {
    const auto content = (named.is_text() ? named : named.at("content")).as<std::string>();
    if (const AddedToken* const added = parts_.added.find(content)) return added->token;
    const std::optional<Token> token = parts_.vocabulary.find(content);
    if (!token) named.reject(text("is \"", content, "\", which is not in the vocabulary"));
    parts_.add_token(content, named.is_text() ? AddedToken{*token} : added_token(named, *token));
    return *token;
  }

  static constexpr const char* gpt2_end = "<|endoftext|>";

  std::filesystem::path folder_;
  bool is_described_;
  TokenizerParts parts_;
};

inline TokenizerParts read_tokenizer(const std::filesystem::path& path) {
  std::error_code ignored;  // Opening it gives the cause.
  if (std::filesystem::is_directory(path, ignored)) return TokenizerFolder(path).read();
  return TokenizerJson::read(path);
}

}  // namespace dlpar::detail
