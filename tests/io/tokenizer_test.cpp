#include <fstream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include <dlpar/tokenizer.hpp>

#include "support/check.hpp"
#include "support/temporary_folder.hpp"

namespace dlpar::test::tokenizers {
namespace {

using nlohmann::json;
using Tokens = std::vector<Token>;

json fixture(const std::string& name) {
  return json::parse(std::ifstream(DLPAR_FIXTURES "/files/" + name));
}

io::Tokenizer changed(const json& change) {
  json description = fixture("tokenizer.json");
  description.merge_patch(change);
  const TemporaryFolder folder;
  return io::Tokenizer(folder.write("tokenizer.json", description.dump()));
}

json with_pattern(const std::string& pattern) {
  const json split{{"type", "Split"}, {"behavior", "Isolated"}, {"pattern", {{"Regex", pattern}}}};
  const json bytes{{"type", "ByteLevel"}};
  return {{"pre_tokenizer", {{"type", "Sequence"}, {"pretokenizers", {split, bytes}}}}};
}

/// As GPT-2's first tokenizer saved itself, but with the line ends of Windows.
void write_older_files(const TemporaryFolder& folder) {
  const json model = fixture("tokenizer.json")["model"];
  std::string merges = "#version: 0.2\r\n";
  for (const json& pair : model["merges"])
    merges += pair[0].get<std::string>() + ' ' + pair[1].get<std::string>() + "\r\n";
  folder.write("vocab.json", model["vocab"].dump());
  folder.write("merges.txt", merges);
}

TEST_CASE("a tokenizer gives the tokens of Hugging Face's, under each setting") {
  const json expected = fixture("tokenizer_cases.json");
  for (const json& setting : expected["cases"]) {
    INFO(setting["name"].get<std::string>());
    const io::Tokenizer tokenizer = changed(setting["change"]);
    for (std::size_t i = 0; i < expected["texts"].size(); ++i) {
      CAPTURE(i);
      CHECK(tokenizer.encode(expected["texts"][i].get<std::string>()) ==
            setting["tokens"][i].get<Tokens>());
    }
  }
}

TEST_CASE("decoding gives back any text that was encoded") {
  const io::Tokenizer tokenizer = changed(json::object());
  const std::vector<std::string> pieces{"a",
                                        " ",
                                        "the",
                                        "\n",
                                        "'s",
                                        "12",
                                        "é",
                                        "工",
                                        "\xF0\x9F\x9A\x80",
                                        "\r",
                                        "\t",
                                        "<|",
                                        "|>",
                                        "Ġ",
                                        ".",
                                        "<|endoftext|>",
                                        std::string(1, '\0')};
  for (Index seed = 0; seed < 300; ++seed) {
    Draw draw(seed);
    std::string whole;
    for (Index i = draw.between(0, 40); i > 0; --i)
      whole += pieces[draw.between(0, std::ssize(pieces) - 1)];
    CHECK(tokenizer.decode(tokenizer.encode(whole)) == whole);
  }
  for (const char letter : {'a', ' ', '\n'}) {
    const std::string one_word(100'000, letter);
    CHECK(tokenizer.decode(tokenizer.encode(one_word)) == one_word);
  }
}

TEST_CASE("a tokenizer knows its tokens") {
  const io::Tokenizer tokenizer = changed(json::parse(R"({
    "added_tokens": [{"id": 0, "content": "<|endoftext|>"}, {"id": 600, "content": "<é>"}],
    "post_processor": {"type": "RobertaProcessing", "cls": ["", 600], "sep": ["", 0]}})"));
  CHECK(tokenizer.size() == 601);
  CHECK(tokenizer.find("<é>") == 600);
  CHECK(!tokenizer.find("no such token"));
  const Tokens bare = tokenizer.encode(" the", {.add_special_tokens = false});
  REQUIRE(bare.size() == 1);
  CHECK(tokenizer.find(" the") == bare[0]);
  CHECK(tokenizer.decode(tokenizer.encode(" the")) == "<é> the<|endoftext|>");
  check_throws<Error>([&] { tokenizer.decode(Tokens{599}); }, {"no token 599"});
}

TEST_CASE("text that cannot be encoded whole is refused, with its line") {
  check_throws<Error>([] { changed(json::object()).encode("a\nb\xE9z"); }, {"line 2", "UTF-8"});
  const io::Tokenizer lacking = changed({{"model", {{"vocab", {{"Ą", nullptr}}}}}});
  check_throws<Error>([&] { lacking.encode("a\n\nb\x04"); }, {"line 3", "\\x04"});
}

TEST_CASE("a setting that is not honoured is refused by its name") {
  const std::vector<std::pair<const char*, const char*>> cases{
      {R"({"model": {"type": "WordPiece"}})", "model.type is \"WordPiece\""},
      {R"({"model": {"type": null, "merges": null}})", "only byte-level BPE"},
      {R"({"model": {"byte_fallback": true}})", "model.byte_fallback"},
      {R"({"model": {"dropout": 0.1}})", "model.dropout"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", "model.end_of_word_suffix"},
      {R"({"model": {"merges": ["a zzz"]}})", "needs \"zzz\""},
      {R"({"model": {"merges": [["a"]]}})", "model.merges[0] must be two tokens"},
      {R"({"model": {"vocab": {"zzz": 7}}})", "token 7 is in the vocabulary twice"},
      {R"({"model": {"vocab": {"zzz": 16777216}}})", "must be below 16777216"},
      {R"({"normalizer": {"type": "NFC"}})", "normalizer.type is \"NFC\""},
      {R"({"pre_tokenizer": {"type": "Metaspace"}})", "pre_tokenizer.type is \"Metaspace\""},
      {R"({"pre_tokenizer": null})", "no ByteLevel"},
      {R"({"pre_tokenizer": {"type": "Split", "behavior": "Removed"}})", "\"Removed\""},
      {R"({"pre_tokenizer": {"type": "Sequence",
           "pretokenizers": [{"type": "ByteLevel"}, {"type": "Digits"}]}})",
       "pretokenizers[1] comes after ByteLevel"},
      {R"({"decoder": {"type": "WordPiece"}})", "decoder.type"},
      {R"({"post_processor": {"type": "BertProcessing"}})", "post_processor.type"},
      {R"({"post_processor": {"type": "TemplateProcessing", "single": []}})", "the text once"},
      {R"({"added_tokens": [{"id": 0, "content": "a", "single_word": true}]})", "single_word"},
      {R"({"added_tokens": [{"id": 0, "content": ""}]})", "from 1 to 1024 bytes"}};
  for (const auto& refused : cases) {
    check_throws<FileError>([&] { changed(json::parse(refused.first)); },
                            {"tokenizer.json: ", refused.second});
  }
  for (const char* const pattern : {"[a[b]]", "[a&&b]", "\\h", "a{1,2}+", "a*", "(a"})
    check_throws<FileError>([&] { changed(with_pattern(pattern)); }, {"pattern.Regex"});
}

TEST_CASE("vocab.json and merges.txt give the same tokens as tokenizer.json") {
  const TemporaryFolder folder;
  check_throws<FileError>([&] { io::Tokenizer{folder.path()}; }, {"neither tokenizer.json"});
  write_older_files(folder);
  const json expected = fixture("tokenizer_cases.json");
  const auto check_case = [&](int number) {
    const io::Tokenizer tokenizer(folder.path());
    for (std::size_t i = 0; i < expected["texts"].size(); ++i) {
      CHECK(tokenizer.encode(expected["texts"][i].get<std::string>()) ==
            expected["cases"][number]["tokens"][i].get<Tokens>());
    }
  };
  check_case(0);
  folder.write("tokenizer_config.json", R"({"add_prefix_space": true, "pad_token": null})");
  check_case(1);

  folder.write("config.json", R"({"model_type": "roberta"})");
  check_throws<FileError>([&] { io::Tokenizer{folder.path()}; }, {"config.json", "roberta"});
  folder.write("tokenizer_config.json", R"({"tokenizer_class": "GPT2TokenizerFast"})");
  check_case(0);
  folder.write("merges.txt", "#version: 0.2\nzzz\n");
  check_throws<FileError>([&] { io::Tokenizer{folder.path()}; }, {"merges.txt: line 2"});
}

TEST_CASE("a folder's other files add tokens") {
  const TemporaryFolder folder;
  write_older_files(folder);
  folder.write("added_tokens.json", R"({"<pad>": 500})");
  folder.write("tokenizer_config.json", R"({"add_bos_token": true, "bos_token": "<s>",
      "add_eos_token": true, "added_tokens_decoder": {"501": {"content": "<s>", "lstrip": true}}})");
  folder.write("special_tokens_map.json", R"({"additional_special_tokens": [{"content": "h"}]})");
  const io::Tokenizer tokenizer(folder.path());
  const auto token = [&](const char* content) { return tokenizer.find(content).value_or(-1); };
  CHECK(tokenizer.encode("<pad> <s>the") ==
        Tokens{501, 500, 501, token("t"), token("h"), token("e"), 0});

  folder.write("special_tokens_map.json", R"({"pad_token": "[PAD]"})");
  check_throws<FileError>([&] { io::Tokenizer{folder.path()}; }, {"pad_token", "[PAD]"});
}

}  // namespace
}  // namespace dlpar::test::tokenizers
