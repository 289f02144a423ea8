// What the header of an NPY file says.
#pragma once

#include <algorithm>
#include <bit>

#include <dlpar/core/shape.hpp>

namespace dlpar::detail {

struct NpyType {
  char kind = 0;  ///< b, i, u or f
  Index bytes = 0;
  std::endian order = std::endian::native;
};

struct NpyHeader {
  NpyType type;
  bool fortran_order = false;
  Shape shape;
  Index data_start = 0;

  Index data_bytes() const { return shape.elements() * type.bytes; }

  /// With one long axis, both orders are the same.
  bool is_row_major() const {
    return !fortran_order ||
           std::count_if(shape.begin(), shape.end(), [](Index size) { return size > 1; }) < 2;
  }
};

}  // namespace dlpar::detail
