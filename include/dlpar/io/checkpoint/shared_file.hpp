// A safetensors file that all workers write or read together, a few megabytes at a time. However
// slow the disk is, no deadline is missed; and on failure every worker throws.
#pragma once

#include <zlib.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <vector>

#include <dlpar/comm/collectives/butterfly.hpp>
#include <dlpar/comm/patience.hpp>
#include <dlpar/core/finite.hpp>
#include <dlpar/io/atomic_file.hpp>
#include <dlpar/io/formats/safetensors.hpp>
#include <dlpar/runtime/parameter_store.hpp>
#include <dlpar/runtime/parameters.hpp>
#include <dlpar/tensor/host_values.hpp>
#include <dlpar/train/checks/data_description.hpp>

namespace dlpar::detail {

/// A tensor of a file: a parameter, or a state that the optimizer has for it.
struct StoredTensor {
  ParameterInfo parameter;
  std::optional<int> state = std::nullopt;

  std::string name() const {
    return state ? text("dlpar.state", *state, '.', parameter.name) : parameter.name;
  }
};

/// The weights, and then `states` arrays for each that is trained.
inline std::vector<StoredTensor> stored_tensors(const std::vector<ParameterInfo>& parameters,
                                                int states = 0) {
  std::vector<StoredTensor> tensors;
  tensors.reserve(parameters.size() * (1 + states));
  for (const ParameterInfo& parameter : parameters) tensors.push_back({parameter});
  for (const ParameterInfo& parameter : parameters) {
    for (int state = 0; state < states && parameter.trained; ++state)
      tensors.push_back({parameter, state});
  }
  return tensors;
}

inline std::uint32_t add_to_crc(std::uint32_t crc, std::span<const std::byte> bytes) {
  if (bytes.empty()) return crc;  // zlib would start again
  return static_cast<std::uint32_t>(
      crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

/// About as many as a file of them has.
inline Index bytes_of(const std::vector<StoredTensor>& tensors, Index scalar_bytes) {
  Index bytes = 0;
  for (const StoredTensor& tensor : tensors)
    bytes += tensor.parameter.shape.elements() * scalar_bytes;
  return bytes;
}

struct WriteOptions {
  Index steps = 0;  ///< That the weights have had, for messages.
  Checksum checksum = Checksum::in_metadata;
  const FileLock* lock = nullptr;
};

/// Collective.
inline HostValues gather_rows(const AnyParameters& parameters, NumberType scalar,
                              const StoredTensor& tensor, Range rows) {
  HostValues host;
  parameters.gather(tensor.parameter.name, tensor.state, rows, [&](const Shape& shape) {
    return (host = HostValues(shape.elements(), scalar)).values;
  });
  return host;
}

using AppendValues = FunctionRef<void(const Buffer&)>;

/// Collective.
inline void append_tensor(const AnyParameters& parameters, NumberType scalar,
                          const StoredTensor& tensor, AppendValues append) {
  const Shape& shape = tensor.parameter.shape;
  for_each_row_chunk(shape, {0, shape[0]}, [&](Range rows) {
    append(gather_rows(parameters, scalar, tensor, rows).values);
  });
}

/// Collective; rank 0 writes, and an old file is kept unless all goes well. `produce` gives the
/// values of the tensor with that number. One that is not finite is a `DivergenceError`.
inline void write_together(const std::filesystem::path& path, Group& group, NumberType scalar,
                           const TensorShapes& shapes,
                           FunctionRef<void(std::size_t, AppendValues)> produce, Metadata metadata,
                           const WriteOptions& options) {
  const Checksum checksum = options.checksum;
  if (checksum == Checksum::in_metadata) metadata[checksum_name] = blank_checksum;
  std::optional<AtomicFile> file;
  std::uint32_t crc = 0;
  const auto on_writer = [&](FunctionRef<void()> work) {
    work_patiently<FileError>(group, [&] {
      if (group.rank() == 0) work();
    });
  };
  const auto append = [&](std::span<const std::byte> bytes) {
    file->write(bytes);
    crc = add_to_crc(crc, bytes);
  };

  on_writer([&] {
    const std::string preamble = safetensors_preamble(shapes, scalar.size, metadata, checksum);
    if (std::ssize(preamble) > io::Safetensors::max_header_bytes)
      reject_file(path, "its header would have more than ", io::Safetensors::max_header_bytes,
                  " bytes");
    file.emplace(path, options.lock);
    append(std::as_bytes(std::span(preamble)));
  });
  for (std::size_t t = 0; t < shapes.size(); ++t) {
    produce(t, [&](const Buffer& values) {
      for (Index i = 0; i < values.count; ++i) {
        if (is_finite(real_at(values, i))) continue;
        throw DivergenceError(text(shapes[t].first, " is not finite after step ", options.steps,
                                   ", so ", path.native(), " is left as it was"));
      }
      on_writer([&] { append(bytes_in(values)); });
    });
  }
  on_writer([&] {
    if (checksum == Checksum::last) file->write(std::as_bytes(std::span(&crc, 1)));
    if (checksum == Checksum::in_metadata) {
      const std::string digits = text(crc);
      file->overwrite(place_of_checksum(metadata).end - std::ssize(digits),
                      std::as_bytes(std::span(digits)));
    }
    file->commit();
  });
}

/// Likewise, for tensors as the trainer has them.
inline void write_together(const std::filesystem::path& path, const AnyParameters& parameters,
                           NumberType scalar, const std::vector<StoredTensor>& tensors,
                           Metadata metadata, const WriteOptions& options) {
  TensorShapes shapes;
  shapes.reserve(tensors.size());
  for (const StoredTensor& tensor : tensors)
    shapes.emplace_back(tensor.name(), tensor.parameter.shape);
  const auto produce = [&](std::size_t t, AppendValues append) {
    append_tensor(parameters, scalar, tensors[t], append);
  };
  write_together(path, parameters.group(), scalar, shapes, produce, std::move(metadata), options);
}

/// The bytes that a file's checksum covers.
inline Index checked_bytes(const io::Safetensors& tensors) {
  return tensors.file().size() - (tensors.checksum() == Checksum::last ? 4 : 0);
}

inline std::uint32_t crc_of(const io::Safetensors& tensors, Range part) {
  const Range blank =
      tensors.checksum() == Checksum::last ? Range{} : place_of_checksum(tensors.metadata());
  std::vector<std::byte> buffer(1 << 20);
  std::uint32_t crc = 0;
  for (Index first = part.begin; first < part.end; first += std::ssize(buffer)) {
    const std::span bytes(buffer.data(), piece(first, std::ssize(buffer), part.end).size());
    tensors.file().read(first, bytes);
    const Range digits = overlap(blank, {first, first + std::ssize(bytes)});
    for (Index i = digits.begin; i < digits.end; ++i) bytes[i - first] = std::byte{'0'};
    crc = add_to_crc(crc, bytes);
  }
  return crc;
}

inline void require_checksum(const io::Safetensors& tensors, uLong crc, const char* or_else = "") {
  std::uint32_t stored = 0;
  if (tensors.checksum() == Checksum::last) {
    tensors.file().read(checked_bytes(tensors), std::as_writable_bytes(std::span(&stored, 1)));
  } else {
    stored = parse_number<std::uint32_t>(tensors.metadata().at(checksum_name)).value_or(0);
  }
  if (crc != stored)
    reject_file(tensors.file().path(), "is damaged", or_else, ": its checksum does not match");
}

/// If the file has a checksum.
inline void verify_alone(const io::Safetensors& tensors) {
  if (tensors.checksum() != Checksum::none)
    require_checksum(tensors, crc_of(tensors, {0, checked_bytes(tensors)}));
}

/// Collective: each worker checks a part of the file, if that has a checksum. Returns its kind.
inline Checksum verify_together(Group& group, const io::Safetensors& tensors) {
  const Checksum checksum = tensors.checksum();
  require_agreement(group, "loading",
                    {{"whether the file has a checksum", static_cast<int>(checksum)}});
  if (checksum == Checksum::none) return checksum;

  const Partition parts{checked_bytes(tensors), group.size()};
  std::vector<std::uint32_t> crcs(group.size());
  work_patiently<FileError>(group,
                            [&] { crcs[group.rank()] = crc_of(tensors, parts[group.rank()]); });
  Butterfly::all_reduce(group, crcs);
  uLong crc = 0;
  for (int rank = 0; rank < group.size(); ++rank)
    crc = crc32_combine(crc, crcs[rank], parts[rank].size());
  work_patiently<FileError>(group, [&] {
    require_checksum(tensors, crc, group.processes() > 1 ? ", or differs between machines" : "");
  });
  return checksum;
}

/// Of a large tensor it takes pieces, evenly spread, so that no worker reads much of the file.
inline void add_tensor_to(Digest& digest, const io::Safetensors& file, const std::string& name) {
  constexpr Index piece_bytes = 1 << 14;
  constexpr DigestLimit limit{.samples = 256, .values = 256};
  std::vector<std::byte> buffer(piece_bytes);
  const Range bytes = file.real_entry(name).bytes;
  digest.add_text(name);
  limit.for_each_sample(ceil_div(bytes.size(), piece_bytes), 1, [&](Index number) {
    const Range part = piece(bytes.begin + number * piece_bytes, piece_bytes, bytes.end);
    const std::span room(buffer.data(), part.size());
    file.file().read(part.begin, room);
    digest.add_bytes(room);
  });
}

inline Digest digest_tensors(const io::Safetensors& file,
                             const std::vector<StoredTensor>& tensors) {
  Digest digest;
  for (const StoredTensor& tensor : tensors) add_tensor_to(digest, file, tensor.name());
  return digest;
}

/// Sets this worker's rows of settled parameters.
inline void read_own_rows(const io::Safetensors& file, ParameterStore& store,
                          const std::vector<StoredTensor>& tensors) {
  for (const StoredTensor& tensor : tensors) {
    const ParameterInfo& info = tensor.parameter;
    const Index p = store.find(info.name);
    for_each_row_chunk(info.shape, info.local_rows, [&](Range rows) {
      visit_reals({nullptr, 0, store.scalar()}, [&]<class T>(std::span<T> /*none*/) {
        const Tensor<T> values = file.read<T>(tensor.name(), rows);
        store.write(p, tensor.state, rows, Buffer::to_send(values));
      });
    });
  }
}

}  // namespace dlpar::detail
