#pragma once

#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <vector>

#include <dlpar/core/index.hpp>

namespace dlpar::test {

/// One of those that tests/fixtures/make_files.py writes.
inline std::filesystem::path fixture(const std::string& name) {
  return DLPAR_FIXTURES "/files/" + name;
}

inline std::string fixture_bytes(const std::string& name) {
  std::string bytes(std::filesystem::file_size(fixture(name)), ' ');
  std::ifstream(fixture(name), std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

/// With a `Random`, it is read as for training.
template <class Dataset, class... Key>
std::vector<float> input_of(const Dataset& data, Index sample, Key... key) {
  std::vector<float> input(data.input_shape().elements(), -1);
  data.read_input(sample, std::span<float>(input), key...);
  return input;
}

template <class Dataset>
std::vector<Index> labels_of(const Dataset& data) {
  std::vector<Index> labels(data.size());
  for (Index i = 0; i < data.size(); ++i) data.read_target(i, std::span<Index>(&labels[i], 1));
  return labels;
}

}  // namespace dlpar::test
