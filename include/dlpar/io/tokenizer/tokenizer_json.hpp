// Reads tokenizer.json, as Hugging Face's `tokenizers` writes it. A setting that would change the
// tokens is honoured, or refused by its name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <dlpar/io/formats/json_settings.hpp>
#include <dlpar/io/tokenizer/tokenizer_parts.hpp>

namespace dlpar::detail {

inline constexpr Index largest_tokenizer_mib = 64;

inline Token token_at(const JsonPlace& place) {
  const auto number = place.as<Index>();
  if (number >= max_vocabulary) place.reject(text("must be below ", max_vocabulary));
  return static_cast<Token>(number);
}

inline AddedToken added_token(const JsonPlace& entry, Token token) {
  refuse_flag(entry, "single_word");
  return {token, flag_of(entry, "lstrip"), flag_of(entry, "rstrip"),
          flag_of(entry, "normalized", !flag_of(entry, "special"))};
}

inline void read_vocabulary(const JsonPlace& object, Vocabulary& vocabulary) {
  for (const std::string& spelling : object.keys())
    vocabulary.add(spelling, token_at(object.at(spelling)));
}

/// Two tokens with a space between them. No token has one, since it is spelt otherwise.
inline void add_merge(std::string_view line, TokenizerParts& parts) {
  const std::size_t space = line.find(' ');
  if (space == std::string_view::npos) throw Error(text("\"", line, "\" is not two tokens"));
  parts.merges.add(parts.vocabulary, line.substr(0, space), line.substr(space + 1));
}

class TokenizerJson {
 public:
  static TokenizerParts read(const std::filesystem::path& path) {
    TokenizerJson reader;
    read_json(path, [&](const JsonPlace& top) { reader.read_top(top); }, largest_tokenizer_mib);
    return std::move(reader.parts_);
  }

 private:
  static constexpr std::size_t most_cuts = 32;

  /// Each step of a part, in order. It may be absent, or a Sequence whose steps are under `list`.
  static void for_each_step(const std::optional<JsonPlace>& part, const std::string& list,
                            FunctionRef<void(const JsonPlace&, const std::string&)> take) {
    if (!part) return;
    const auto type = part->at("type").as<std::string>();
    if (type != "Sequence") return take(*part, type);
    for (const JsonPlace& step : part->at(list).items()) for_each_step(step, list, take);
  }

  void read_top(const JsonPlace& top) {
    const JsonPlace model = top.at("model");
    check_model(model);
    for_each_step(setting_of(top, "normalizer"), "normalizers",
                  [](const JsonPlace& step, const std::string& /*type*/) {
                    refuse_choice(step.at("type"), "only byte-level BPE without a normalizer");
                  });
    for_each_step(setting_of(top, "pre_tokenizer"), "pretokenizers",
                  [&](const JsonPlace& step, const std::string& type) { read_cut(step, type); });
    if (!is_in_bytes_) top.reject("has no ByteLevel pre_tokenizer; dlpar supports byte-level BPE");
    for_each_step(setting_of(top, "decoder"), "decoders",
                  [](const JsonPlace& step, const std::string& type) {
                    if (type != "ByteLevel") refuse_choice(step.at("type"), "only ByteLevel");
                  });
    read_model(model);
    if (const auto added = setting_of(top, "added_tokens")) {
      for (const JsonPlace& entry : added->items()) {
        parts_.add_token(entry.at("content").as<std::string>(),
                         added_token(entry, token_at(entry.at("id"))));
      }
    }
    for_each_step(setting_of(top, "post_processor"), "processors",
                  [&](const JsonPlace& step, const std::string& type) { read_ends(step, type); });
  }

  static void check_model(const JsonPlace& model) {
    // Old files name no type, and only BPE has merges.
    if (const auto type = setting_of(model, "type"); type && type->as<std::string>() != "BPE")
      refuse_choice(*type, "only byte-level BPE");
    if (!model.find("merges")) model.reject("has no merges; dlpar supports only byte-level BPE");
    refuse_flag(model, "byte_fallback");
    if (const auto dropout = setting_of(model, "dropout"); dropout && dropout->as<double>() != 0)
      dropout->reject("is not supported");
    for (const char* const key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (const auto mark = setting_of(model, key); mark && !mark->as<std::string>().empty())
        refuse_choice(*mark, "none");
    }
  }

  void read_model(const JsonPlace& model) {
    parts_.takes_whole_words = flag_of(model, "ignore_merges");
    read_vocabulary(model.at("vocab"), parts_.vocabulary);
    for (const JsonPlace& merge : model.at("merges").items()) {
      if (!merge.is_list()) {
        add_merge(merge.as<std::string>(), parts_);
        continue;
      }
      const std::vector<JsonPlace> pair = merge.items();
      if (pair.size() != 2) merge.reject("must be two tokens");
      parts_.merges.add(parts_.vocabulary, pair[0].as<std::string>(), pair[1].as<std::string>());
    }
  }

  void read_cut(const JsonPlace& step, const std::string& type) {
    if (is_in_bytes_) step.reject("comes after ByteLevel, which is not supported");
    if (parts_.cuts.size() == most_cuts) step.reject(text("is beyond ", most_cuts, " steps"));
    if (type == "ByteLevel") {
      is_in_bytes_ = true;
      parts_.adds_space = flag_of(step, "add_prefix_space");
      if (flag_of(step, "use_regex", true)) parts_.cut_as_gpt2();
    } else if (type == "Digits") {
      parts_.cuts.emplace_back(flag_of(step, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)");
    } else if (type == "Split") {
      read_split(step);
    } else {
      refuse_choice(step.at("type"), "ByteLevel, Digits and Split");
    }
  }

  /// Since the matches and the rest are kept alike, "invert" changes nothing.
  void read_split(const JsonPlace& step) {
    if (step.at("behavior").as<std::string>() != "Isolated")
      refuse_choice(step.at("behavior"), "only Isolated");
    const bool is_literal = step.at("pattern").find("String").has_value();
    const JsonPlace place = step.at("pattern").at(is_literal ? "String" : "Regex");
    const auto pattern = place.as<std::string>();
    try {
      parts_.cuts.emplace_back(pattern, is_literal);
    } catch (const Error& error) {
      place.reject(error.what());
    }
  }

  void read_ends(const JsonPlace& step, const std::string& type) {
    if (type == "ByteLevel") return;  // It only moves the offsets of tokens in the text.
    if (!parts_.before.empty() || !parts_.after.empty())
      step.reject("adds special tokens a second time, which is not supported");
    if (type == "TemplateProcessing") return read_template(step);
    if (type != "RobertaProcessing")
      refuse_choice(step.at("type"), "ByteLevel, TemplateProcessing and RobertaProcessing");
    for (const auto& [key, end] : {std::pair{"cls", &parts_.before}, {"sep", &parts_.after}}) {
      const std::vector<JsonPlace> pair = step.at(key).items();
      if (pair.size() != 2) step.at(key).reject("must be a text and its token");
      end->push_back(known_token_at(pair[1]));
    }
  }

  void read_template(const JsonPlace& step) {
    constexpr std::size_t most = 1024;
    int texts = 0;
    for (const JsonPlace& item : step.at("single").items()) {
      if (item.find("Sequence")) {
        ++texts;
        continue;
      }
      const auto name = item.at("SpecialToken").at("id").as<std::string>();
      std::vector<Token>& end = texts == 0 ? parts_.before : parts_.after;
      for (const JsonPlace& token : step.at("special_tokens").at(name).at("ids").items())
        end.push_back(known_token_at(token));
      if (end.size() > most) step.reject(text("adds more than ", most, " tokens to one end"));
    }
    if (texts != 1) step.at("single").reject("must hold the text once");
  }

  Token known_token_at(const JsonPlace& place) const {
    const Token token = token_at(place);
    if (!parts_.vocabulary.has(token)) place.reject("is not a token of the vocabulary");
    return token;
  }

  TokenizerParts parts_;
  bool is_in_bytes_ = false;
};

}  // namespace dlpar::detail
