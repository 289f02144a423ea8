// Everything that dlpar throws derives from Error.
#pragma once

#include <initializer_list>
#include <locale>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include <dlpar/core/index.hpp>
#include <dlpar/core/printable.hpp>

namespace dlpar {

/// Its message is `printable`, whatever names from users' files are in it.
struct Error : std::runtime_error {
  explicit Error(std::string_view message) : std::runtime_error(printable(message)) {}
};

/// Sizes that do not fit each other.
struct ShapeError : Error {
  using Error::Error;
};

/// Workers that disagree, a missed deadline, or a failure on another rank.
struct CommError : Error {
  using Error::Error;
};

/// No GPU, no memory left on it, or a failure in one of its libraries.
struct DeviceError : Error {
  using Error::Error;
};

/// A loss or weights that are no longer finite.
struct DivergenceError : Error {
  using Error::Error;
};

/// A file that cannot be read, understood or written. The message starts with its path.
struct FileError : Error {
  using Error::Error;
};

namespace detail {

/// Anything that a stream can print, borrowed. Messages are many and rarely made, so they share
/// one function and cost next to no compile time.
class Printable {
 public:
  Printable(const char* word) : object_(word), print_(&print_word) {}

  template <class T>
    requires(!std::is_array_v<T>)
  Printable(const T& value) : object_(static_cast<const void*>(&value)), print_(&print_value<T>) {}

  [[gnu::noinline]] static std::string join(std::initializer_list<Printable> parts) {
    std::ostringstream out;
    out.imbue(std::locale::classic());
    for (const Printable& part : parts) part.print_(out, part.object_);
    return out.str();
  }

 private:
  static void print_word(std::ostream& out, const void* word) {
    out << static_cast<const char*>(word);
  }

  template <class T>
  static void print_value(std::ostream& out, const void* value) {
    out << *static_cast<const T*>(value);
  }

  const void* object_;
  void (*print_)(std::ostream&, const void*);
};

template <class... Parts>
[[gnu::always_inline]] inline std::string text(const Parts&... parts) {
  return Printable::join({parts...});
}

inline void require_count(const char* name, Index value, Index least, Index most) {
  if (value >= least && value <= most) return;
  throw Error(text(name, " must be from ", least, " to ", most, ", not ", value));
}

}  // namespace detail
}  // namespace dlpar
