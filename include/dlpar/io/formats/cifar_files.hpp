// The binary versions of CIFAR-10 and CIFAR-100. A file is a row of records without a header: one
// label byte (for CIFAR-100 two, coarse and then fine), and 32 by 32 bytes of red, green and blue.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/core/lower_case.hpp>
#include <dlpar/io/folder.hpp>
#include <dlpar/io/formats/text_file.hpp>
#include <dlpar/tensor/tensor.hpp>

namespace dlpar::detail {

struct CifarFormat {
  static constexpr Index image_bytes = 3 * 32 * 32;

  Index label_bytes;
  Index label_place;
  Index classes;
  const char* names_file;

  Index record_bytes() const { return label_bytes + image_bytes; }
};

struct CifarContents {
  Tensor<std::uint8_t> images;
  Tensor<Index> labels;
  std::vector<std::string> class_names;
};

/// One a line.
inline std::vector<std::string> read_class_names(const std::filesystem::path& path, Index classes) {
  const std::string content = read_text(path);
  std::vector<std::string> names;
  for (std::size_t first = 0; first < content.size();) {
    const auto line = std::string_view(content).substr(first, content.find('\n', first) - first);
    if (!trimmed(line).empty()) names.emplace_back(trimmed(line));
    first += line.size() + 1;
  }
  if (std::ssize(names) != classes) {
    reject_file(path, "has ", names.size(), " class names, not ", classes);
  }
  return names;
}

inline CifarContents read_cifar_files(const std::vector<std::filesystem::path>& paths,
                                      const CifarFormat& format, std::vector<std::string> names) {
  std::vector<InputFile> files;
  Index total = 0;
  for (const auto& path : paths) {
    const InputFile& file = files.emplace_back(path);
    if (file.size() == 0 || file.size() % format.record_bytes() != 0) {
      std::string head(std::min<Index>(file.size(), 16), ' ');
      file.read(0, std::as_writable_bytes(std::span(head)));
      reject_file(path, "has ", file.size(), " bytes, which is not a whole number of records of ",
                  format.record_bytes(), guess_content(head));
    }
    total += file.size() / format.record_bytes();
    require_memory(path, static_cast<double>(total * format.record_bytes()), "");
  }

  Tensor<std::uint8_t> images({total, 3, 32, 32});
  Tensor<Index> labels({total});
  std::vector<std::uint8_t> record(format.record_bytes());
  Index sample = 0;
  for (const InputFile& file : files) {
    for (Index at = 0; at < file.size(); at += format.record_bytes(), ++sample) {
      file.read(at, std::as_writable_bytes(std::span(record)));
      labels(sample) = record[format.label_place];
      if (labels(sample) >= format.classes) {
        reject_file(file.path(), "the record at byte ", at, " has the label ", labels(sample),
                    ", but there are ", format.classes, " classes");
      }
      std::copy(record.begin() + format.label_bytes, record.end(), &images(sample, 0, 0, 0));
    }
  }
  return {std::move(images), std::move(labels), std::move(names)};
}

/// The nearest folder with a file of that name, up to two levels below `root`.
inline std::filesystem::path find_cifar_folder(const std::filesystem::path& root,
                                               const std::string& name) {
  std::vector<std::filesystem::path> level{root};
  std::string advice;
  for (int depth = 0; depth <= 2; ++depth) {
    std::vector<std::filesystem::path> found;
    for (const auto& folder : std::exchange(level, {})) {
      if (depth > 0 && ::access(folder.c_str(), R_OK) != 0) continue;
      for (const FolderEntry& entry : list_folder(folder)) {
        if (entry.is_folder) {
          level.push_back(folder / entry.name);
        } else if (lower_case(entry.name) == name) {
          found.push_back(folder);
        } else if (entry.name + ".bin" == name || entry.name.ends_with("-python.tar.gz")) {
          advice = "; " + entry.name + " is of the Python version, so get the binary one";
        } else if (entry.name.ends_with("-binary.tar.gz")) {
          advice = "; unpack " + entry.name + " first";
        }
      }
    }
    if (found.size() > 1) {
      reject_file(root, "has ", name, " in both ", found[0].native(), " and ", found[1].native(),
                  "; name one of them");
    }
    if (!found.empty()) return found[0];
  }
  reject_file(root, "has no ", name, advice);
}

inline CifarContents read_cifar(const std::filesystem::path& root,
                                const std::vector<std::string>& file_names,
                                const CifarFormat& format) {
  const std::filesystem::path folder = find_cifar_folder(root, file_names[0]);
  const std::vector<FolderEntry> entries = list_folder(folder);
  const auto in_any_case = [&](const std::string& name) {
    for (const FolderEntry& entry : entries) {
      if (lower_case(entry.name) == name) return folder / entry.name;
    }
    return folder / name;
  };
  std::vector<std::string> names;
  if (const auto path = in_any_case(format.names_file); ::access(path.c_str(), F_OK) == 0) {
    names = read_class_names(path, format.classes);
  }
  while (std::ssize(names) < format.classes) names.push_back(std::to_string(names.size()));
  std::vector<std::filesystem::path> paths(file_names.size());
  std::transform(file_names.begin(), file_names.end(), paths.begin(), in_any_case);
  return read_cifar_files(paths, format, std::move(names));
}

}  // namespace dlpar::detail
