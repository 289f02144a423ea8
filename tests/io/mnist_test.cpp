#include <zlib.h>

#include <dlpar/io/datasets/mnist.hpp>

#include "support/check.hpp"
#include "support/temporary_folder.hpp"

namespace test_of_io_mnist {

using namespace dlpar;
using namespace dlpar::test;

std::string idx(std::initializer_list<Index> sizes, const std::string& values) {
  std::string bytes{0, 0, 8, static_cast<char>(sizes.size())};
  for (const Index size : sizes) {
    for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(size >> shift);
  }
  return bytes + values;
}

std::string gzip(const std::string& bytes) {
  const TemporaryFolder folder;
  gzFile file = gzopen((folder.path() / "a").c_str(), "wb");
  gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
  gzclose(file);
  return folder.read("a");
}

const std::string images = idx({2, 2, 3}, "abcdefghijk\xff");
const std::string labels = idx({2}, "\3\11");
const std::string images_name = "t10k-images-idx3-ubyte";
const std::string labels_name = "t10k-labels-idx1-ubyte";

using Files = std::initializer_list<std::pair<std::string, std::string>>;

auto read(Files files) {
  const TemporaryFolder folder;
  for (const auto& [name, bytes] : files) folder.write(name, bytes);
  return io::read_mnist(folder.path(), io::Split::test);
}

void check_reads(Files files) {
  INFO(files.begin()->first);
  const auto data = read(files);
  CHECK(data.input_shape() == Shape{1, 2, 3});
  CHECK(Tensor<Index>(data.targets()) == Tensor<Index>({2}, {3, 9}));
  std::array<float, 6> pixels{};
  data.read_input(1, std::span<float>(pixels));
  CHECK(pixels[0] == 'g' / 255.0F);
  CHECK(pixels[5] == 1);
}

void check_refuses_images(const std::string& bytes, std::string_view cause) {
  check_throws<FileError>([&] { read({{images_name, bytes}, {labels_name, labels}}); },
                          {images_name, cause});
}

TEST_CASE("MNIST folders as people have them") {
  check_reads({{images_name, images}, {labels_name, labels}});
  check_reads({{images_name + ".gz", gzip(images)}, {labels_name + ".gz", gzip(labels)}});
  check_reads({{"t10k-images.idx3-ubyte", images}, {"T10K-LABELS.IDX1-UBYTE.GZ", gzip(labels)}});
  check_reads(
      {{"FashionMNIST/raw/" + images_name, images}, {"FashionMNIST/raw/" + labels_name, labels}});
  check_reads({{images_name + "/" + images_name, images},
               {labels_name + "/t10k-labels.idx1-ubyte", labels}});
  check_reads({{"emnist-digits-test-images-idx3-ubyte", images},
               {"emnist-digits-test-labels-idx1-ubyte", labels}});
  check_reads({{images_name + " (1).gz", gzip(images)}, {labels_name + ".gz.1", gzip(labels)}});
}

TEST_CASE("the content says whether a file is compressed, not the name") {
  check_reads({{images_name + ".gz", images}, {labels_name, gzip(labels)}});
  check_reads({{images_name + ".gz", gzip(gzip(images))}, {labels_name, labels}});
  check_reads({{images_name, gzip(images.substr(0, 9)) + gzip(images.substr(9))},
               {labels_name, gzip(labels) + std::string(5, '\0')}});
}

TEST_CASE("stray files and deeper copies are passed over") {
  check_reads({{images_name, images},
               {images_name + ".gz", gzip(images)},
               {labels_name, labels},
               {"._" + images_name, "junk"},
               {labels_name + ".gz.part", "junk"},
               {labels_name + ".md5", "junk"},
               {"train-images-idx3-ubyte", "junk"},
               {"old/" + images_name, "junk"},
               {"README", "junk"}});
}

TEST_CASE("a folder without exactly one dataset is refused") {
  check_throws<FileError>([] { io::read_mnist("/no/such/folder", io::Split::train); },
                          {"/no/such/folder", "No such file"});
  check_throws<FileError>([] { read({{"archive.zip", "PK"}}); },
                          {images_name, "unpack", "archive.zip"});
  check_throws<FileError>([] { read({{images_name, images}}); }, {"has no " + labels_name});
  check_throws<FileError>(
      [] { read({{"MNIST/raw/" + images_name, images}, {"KMNIST/raw/" + images_name, images}}); },
      {"several", "/MNIST/raw", "/KMNIST/raw"});
}

TEST_CASE("a bad file is refused with its name and the cause") {
  check_refuses_images("", "is empty");
  check_refuses_images("<!DOCTYPE html><html>", "web page");
  check_refuses_images("version https://git-lfs", "Git LFS");
  check_refuses_images(images.substr(0, 10), "inside its header");
  check_refuses_images(images.substr(0, images.size() - 1), "ends after 11");
  check_refuses_images(images + "x", "goes on after");
  check_refuses_images(labels, "not [images, height, width]");
  check_refuses_images(idx({3, 2, 2}, "abcdefghijkl"), "3 images");
  check_refuses_images(std::string(images).replace(2, 1, "\15"), "type 13");
  check_refuses_images(gzip(idx({60000, 28000, 28000}, "")), "too short");
  check_refuses_images(idx({0xffffffff, 0xffffffff, 0xffffffff}, ""), "too many elements");
}

TEST_CASE("property: compressed data that is cut or changed is never misread") {
  const std::string whole = gzip(images);
  for (std::size_t size = 0; size < whole.size(); ++size) {
    check_refuses_images(whole.substr(0, size), "");
  }
  // The first ten bytes hold a time and flags, which nothing depends on.
  for (std::size_t place = 10; place < whole.size(); ++place) {
    std::string changed = whole;
    changed[place] ^= 1;
    check_refuses_images(changed, "");
  }
}

}  // namespace test_of_io_mnist
