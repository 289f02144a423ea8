// The snippets of docs/sequences.md and docs/hugging-face.md.
//
//   sequences                       trains small networks from scratch
//   sequences MODEL TOKENS FOLDER   fine-tunes a Hugging Face model, and saves it in FOLDER

#include <filesystem>
#include <iostream>
#include <string>
#include <vector>

#include <dlpar/hugging_face.hpp>
#include <dlpar/text.hpp>

using namespace dlpar;
using Path = std::filesystem::path;

namespace {

// clang-format off
constexpr auto writer = Sequential{Input{16},
    Named{"embed", Embedding{.vocabulary = 256, .features = 32, .deviation = 0.02}},
    PositionEmbedding{},
    Transformer{.layers = 2, .block = {.attention = {.heads = 4, .causal = true}}},
    TiedLinear{256, "embed.weight"}};

constexpr auto classifier = Sequential{Input{5},
    Embedding{.vocabulary = 100, .features = 16},
    Lstm{.features = 16, .bidirectional = true, .padding_token = 0},
    MeanOverTokens{.padding_token = 0}, Linear{2}};
// clang-format on

void write_text(Group& world) {
  std::string text;
  for (int i = 0; i < 20; ++i) text += "to and fro, ";
  const std::vector<Token> prompt{'t', 'o'};

  auto trainer = make_trainer<ModelParallel<>, Cpu<float>>(world, writer, SoftmaxCrossEntropy{},
                                                           AdamW{.lr = 3e-3});
  trainer.fit(TokenDataset::of_bytes(text, 16), {.batch = 4, .steps = 200});
  const auto model = make_model(writer, trainer);
  const std::vector<Token> tokens = generate(model, prompt, {.tokens = 8, .temperature = 0});
  const std::string written(tokens.begin(), tokens.end());
  if (written != " and fro") throw Error("it wrote \"" + written + '"');
}

void classify(Group& world) {
  const Tensor<float> tokens({2, 5}, {7, 8, 9, 0, 0, 9, 8, 7, 6, 0});
  const Tensor<Index> labels({2}, {0, 1});
  auto trainer = make_trainer<DataParallel<>, Cpu<float>>(world, classifier, SoftmaxCrossEntropy{},
                                                          AdamW{.lr = 0.01});
  if (trainer.fit(Batch{tokens, labels}, {.epochs = 20}).last_step.accuracy() < 1)
    throw Error("the classifier has not learnt");
}

void fine_tune(const Path& folder, const Path& tokens, const Path& tuned) {
  const io::HuggingFaceModel gpt(folder);
  const Index context = std::min<Index>(gpt.positions(), 256);
  launch({}, [&](Group& world) {
    auto trainer = make_trainer<ModelParallel<>, Cpu<float>>(
        world, gpt.language_model(context), SoftmaxCrossEntropy{}, AdamW{.lr = 5e-5});
    io::load_weights(trainer, gpt);
    trainer.fit(io::open_tokens(tokens, context), {.batch = 4, .steps = 100});
    io::save_pretrained(trainer, gpt, tuned);
  });
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc == 4) {
    fine_tune(argv[1], argv[2], argv[3]);
  } else if (argc == 1) {
    launch({.workers = 2}, write_text);
    launch({.workers = 2}, classify);
  } else {
    std::cerr << "usage: sequences [MODEL TOKENS FOLDER]\n";
    return 2;
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << printable(error.what()) << '\n';
  return 1;
}
