// Several inputs, outputs or targets of a sample travel as one flat sample, side by side and each
// in PyTorch's order. So no plan needs to know that there are several.
#pragma once

#include <array>
#include <concepts>
#include <span>
#include <string>
#include <string_view>

#include <dlpar/core/error.hpp>
#include <dlpar/core/shape.hpp>

namespace dlpar {
namespace detail {

/// A copy of a name, which may have been made at run time. A `std::string` cannot be `constexpr`.
class OwnedName {
 public:
  template <std::convertible_to<std::string_view> Text>
  constexpr OwnedName(const Text& name) : size_(std::string_view(name).size()) {
    if (size_ > letters_.size()) throw Error("a name may have up to 120 bytes");
    std::string_view(name).copy(letters_.data(), size_);
  }

  constexpr operator std::string_view() const { return {letters_.data(), size_}; }

 private:
  std::array<char, 120> letters_ = {};
  std::size_t size_;
};

}  // namespace detail

/// One of a network's inputs or outputs. If it has just one, that needs no name.
struct Field {
  detail::OwnedName name = "";
  Shape shape = {};  ///< Of one sample.
};

namespace detail {

using Fields = std::span<const Field>;

/// One alone keeps its shape.
constexpr Shape packed_shape(Fields fields) {
  Index elements = 0;
  for (const Field& field : fields) elements += field.shape.elements();
  return fields.size() == 1 ? fields[0].shape : Shape{elements};
}

constexpr Range elements_of(Fields fields, Index which) {
  Index first = 0;
  for (const Field& field : fields.first(which)) first += field.shape.elements();
  return {first, first + fields[which].shape.elements()};
}

/// "left" [1, 28, 28], "right" [3]
inline std::string words_for(Fields fields) {
  std::string words;
  for (const Field& field : fields)
    words += text(words.empty() ? "" : ", ", '"', std::string_view(field.name), "\" ", field.shape);
  return words;
}

/// `what` is a word such as "output".
constexpr Index find_field(Fields fields, std::string_view name, const char* what) {
  for (Index i = 0; i < std::ssize(fields); ++i) {
    if (std::string_view(fields[i].name) == name) return i;
  }
  if (name.empty() && fields.size() == 1) return 0;
  if (name.empty()) throw ShapeError(text("name one ", what, " of ", words_for(fields)));
  throw ShapeError(text("no ", what, " is called \"", name, "\"; there is ", words_for(fields)));
}

constexpr void require_distinct(Fields fields, const char* what) {
  if (fields.empty()) throw ShapeError(text("there must be an ", what));
  for (Index i = 0; i < std::ssize(fields); ++i) {
    const std::string_view name = fields[i].name;
    if (name.empty() && fields.size() > 1) throw ShapeError(text("each ", what, " needs a name"));
    if (find_field(fields, name, what) != i)
      throw ShapeError(text("more than one ", what, " is called \"", name, '"'));
  }
}

/// Elements of a sample that must be whole numbers below a bound.
struct IntegerRun {
  Range elements;
  Index bound;
};

/// Axes of size 1 change no element's place.
constexpr bool are_alike(const Shape& first, const Shape& second) {
  for (const Index *a = first.begin(), *b = second.begin();; ++a, ++b) {
    while (a != first.end() && *a == 1) ++a;
    while (b != second.end() && *b == 1) ++b;
    if (a == first.end() || b == second.end()) return a == first.end() && b == second.end();
    if (*a != *b) return false;
  }
}

}  // namespace detail
}  // namespace dlpar
