// Everything that dlpar throws derives from Error.
#pragma once

#include <locale>
#include <sstream>
#include <stdexcept>
#include <string>

namespace dlpar {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Sizes that do not fit each other.
struct ShapeError : Error {
  using Error::Error;
};

/// Workers that disagree, a missed deadline, or a failure on another rank.
struct CommError : Error {
  using Error::Error;
};

/// A file that cannot be read, understood or written. The message starts with its path.
struct FileError : Error {
  using Error::Error;
};

namespace detail {

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  (out << ... << parts);
  return out.str();
}

}  // namespace detail
}  // namespace dlpar
