// A network that is given in words, so that networks.py can hand the same one to both sides:
//
//   Input 3 32 32, Conv2d 16 k3 p1, Fork, Conv2d 16 k1x5 p0x2 g16 b0, GELU, Sum, Flatten, Linear 10
//
// After a layer's width come its kernel, stride, padding, dilation, groups and bias. Fork keeps the
// present value, Swap trades it for the last that was kept, and Sum and Concat join the two.
#pragma once

#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/dlpar.hpp>

namespace networks {

using namespace dlpar;

class Phrase {
 public:
  explicit Phrase(const std::string& text) {
    std::istringstream words(text);
    words >> kind;
    for (std::string word; words >> word;) words_.push_back(word);
  }

  double number(std::size_t place = 0) const { return std::stod(words_.at(place)); }
  Index width(std::size_t place = 0) const { return static_cast<Index>(number(place)); }
  Shape shape() const {
    return words_.size() == 1 ? Shape{width()} : Shape{width(), width(1), width(2)};
  }

  Size2 option(char letter, Size2 otherwise) const {
    for (const std::string& word : words_) {
      if (word[0] == letter)
        return {std::stol(word.substr(1)),
                std::stol(word.substr(word.find_last_of("xkspdgb") + 1))};
    }
    return otherwise;
  }

  template <class Pool>
  Pool pool() const {
    return {option('k', 2), option('s', option('k', 2)), option('p', 0)};
  }

  Conv2d convolution() const {
    return {width(),        option('k', 1),       option('s', 1),           option('p', 0),
            option('d', 1), option('g', 1).width, option('b', 1).width != 0};
  }

  std::string kind;

 private:
  std::vector<std::string> words_;
};

struct Phrases {
  std::vector<Phrase> phrases;

  template <class W>
  Node wire(const W& w, const Node& input) const {
    Node x = input;
    std::vector<Node> kept;
    for (std::size_t i = 0; i < phrases.size(); ++i) {
      const std::string& kind = phrases[i].kind;
      if (kind == "Fork") {
        kept.push_back(x);
      } else if (kind == "Swap") {
        std::swap(x, kept.at(kept.size() - 1));
      } else if (kind == "Sum" || kind == "Concat") {
        const Node other = kept.at(kept.size() - 1);
        kept.pop_back();
        x = kind == "Sum" ? w.sum(x, other) : w.concatenate(x, other);
      } else {
        x = add_layer(w, i, x);
      }
    }
    return x;
  }

  template <class W>
  Node add_layer(const W& w, std::size_t i, const Node& x) const {
    const Phrase& phrase = phrases[i];
    const std::string& kind = phrase.kind;
    if (kind == "Conv2d") return w.add(i, phrase.convolution(), x);
    if (kind == "Linear") return w.add(i, Linear{phrase.width()}, x);
    if (kind == "MaxPool2d") return w.add(i, phrase.pool<MaxPool2d>(), x);
    if (kind == "AvgPool2d") return w.add(i, phrase.pool<AvgPool2d>(), x);
    if (kind == "GlobalAvgPool") return w.add(i, GlobalAvgPool{}, x);
    if (kind == "Flatten") return w.add(i, Flatten{}, x);
    if (kind == "BatchNorm") return w.add(i, BatchNorm{}, x);
    if (kind == "LayerNorm") return w.add(i, LayerNorm{}, x);
    if (kind == "LocalResponseNorm") return w.add(i, LocalResponseNorm{}, x);
    if (kind == "Dropout") return w.add(i, Dropout{phrase.number()}, x);
    if (kind == "ReLU") return w.add(i, ReLU{}, x);
    if (kind == "ReLU6") return w.add(i, ReLU6{}, x);
    if (kind == "SiLU") return w.add(i, SiLU{}, x);
    if (kind == "GELU") return w.add(i, GELU{}, x);
    if (kind == "Tanh") return w.add(i, Tanh{}, x);
    if (kind == "Sigmoid") return w.add(i, Sigmoid{}, x);
    throw Error("there is no layer called " + kind);
  }
};

inline Sequential<Phrases> described(const std::string& text) {
  std::vector<Phrase> phrases;
  std::istringstream parts(text);
  for (std::string part; std::getline(parts, part, ',');) phrases.emplace_back(part);
  if (phrases.empty() || phrases[0].kind != "Input") throw Error("a network starts with Input");
  return Sequential{Input(phrases[0].shape()), Phrases{{phrases.begin() + 1, phrases.end()}}};
}

}  // namespace networks
