#pragma once

#include <string_view>

#include <dlpar/core/field.hpp>
#include <dlpar/runtime/parameters.hpp>
#include <dlpar/tensor/host_values.hpp>

namespace dlpar::detail {

/// `fill` gives all fields of each sample. If one is named, just that is kept, in its own shape.
inline void fill_one_field(Fields fields, std::string_view name, const char* what, Index samples,
                           NumberType scalar, MakeRoom make_room,
                           FunctionRef<void(const Buffer&)> fill) {
  const Shape packed = packed_shape(fields);
  const Index which = name.empty() ? 0 : find_field(fields, name, what);
  if (name.empty() || fields.size() == 1) return fill(make_room(packed.batched(samples)));
  const HostValues all(packed.batched(samples).elements(), scalar);
  fill(all.values);
  const Buffer one = make_room(fields[which].shape.batched(samples));
  const Range own = elements_of(fields, which);
  for (Index i = 0; i < samples; ++i)
    one[{i * own.size(), (i + 1) * own.size()}].copy_from(
        all.values[{i * packed.elements() + own.begin, all.values.count}].data);
}

}  // namespace dlpar::detail
