#include <zlib.h>

#include <atomic>
#include <fstream>
#include <thread>

#include <dlpar/io/datasets/cifar.hpp>
#include <dlpar/io/datasets/npy_dataset.hpp>
#include <dlpar/io/formats/npy.hpp>
#include <dlpar/io/memory_limit.hpp>

#include <numeric>

#include "support/check.hpp"
#include "support/samples.hpp"
#include "support/temporary_folder.hpp"

namespace test_of_io_arrays {

using namespace dlpar;
using namespace dlpar::test;
using detail::text;

std::string little(Index value, int bytes) {
  std::string result;
  for (int i = 0; i < bytes; ++i) result += static_cast<char>(value >> (8 * i));
  return result;
}

std::string npy(const std::string& dictionary, const std::string& values, int version = 1) {
  return "\x93NUMPY" + little(version, 2) + little(std::ssize(dictionary), version == 1 ? 2 : 4) +
         dictionary + values;
}

std::string dictionary(const std::string& descr, const std::string& shape, bool fortran = false) {
  return text("{'descr': '", descr, "', 'fortran_order': ", fortran ? "True" : "False",
              ", 'shape': (", shape, "), }\n");
}

/// One stored member, with every size and offset in ZIP64's fields.
std::string zip64(const std::string& name, const std::string& bytes) {
  const auto crc =
      static_cast<Index>(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
  const std::string common =
      std::string(10, '\0') + little(crc, 4) + little(-1, 8) + little(std::ssize(name), 2);
  const std::string member = "PK\3\4" + common + little(0, 2) + name + bytes;
  const std::string size = little(std::ssize(bytes), 8);
  const std::string entry = "PK\1\2" + little(0, 2) + common + little(28, 2) +
                            std::string(10, '\0') + little(-1, 4) + name + little(1, 2) +
                            little(24, 2) + size + size + little(0, 8);
  return member + entry + "PK\6\6" + little(44, 8) + std::string(12, '\0') + little(1, 8) +
         little(1, 8) + little(std::ssize(entry), 8) + little(std::ssize(member), 8) + "PK\6\7" +
         little(0, 4) + little(std::ssize(member + entry), 8) + little(1, 4) + "PK\5\6" +
         little(0, 4) + std::string(12, '\xFF') + little(4, 2) + "note";
}

template <class T>
Tensor<T> read(const std::string& bytes) {
  return io::read_npy<T>(TemporaryFolder().write("a.npy", bytes));
}

template <class T = float>
void check_refuses(const std::string& bytes, std::string_view cause) {
  check_throws<FileError>([&] { read<T>(bytes); }, {"a.npy", cause});
}

Tensor<float> counting() {
  Tensor<float> values({2, 3, 4});
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

std::string cifar_record(const std::string& labels) {
  return labels + std::string(1024, '\xFF') + std::string(1024, '\0') + std::string(1024, '\x33');
}

TEST_CASE("NumPy's own files") {
  CHECK(io::read_npy<float>(fixture("fortran.npy")) == counting());
  const io::Npz stored(fixture("stored.npz"));
  CHECK(stored.names() == std::vector<std::string>{"odd", "arr_0"});
  CHECK(stored.read<float>("arr_0") == counting());
  CHECK(stored.read<bool>("odd")(1, 2, 3));
  const io::Npz deflated(fixture("deflated.npz"));
  for (const char* name : {"u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"}) {
    CHECK(deflated.read<float>(name) == counting());
  }
  const auto halves = deflated.read<float>("halves");
  CHECK(std::vector(halves.begin(), halves.end() - 1) ==
        std::vector<float>{-2.5, 0x1p-24, 65504, INFINITY});
  CHECK(std::isnan(halves(4)));
  check_throws<FileError>([&] { stored.read<float>("x"); }, {"no array x", "odd, arr_0"});
}

TEST_CASE("property: an array comes back whole, streamed and from ZIP64, in any order") {
  const TemporaryFolder folder;
  for (Index seed = 0; seed < 60; ++seed) {
    INFO(seed);
    Draw draw(seed);
    std::vector<Index> sizes(draw.between(1, 4));
    std::string shape;
    for (Index& size : sizes) shape += text(size = draw.between(seed % 7 != 0, 11), ',');
    Tensor<Index> expected{Shape(sizes)};
    const int width = 1 << draw.between(0, 3);
    for (Index& value : expected)
      value = static_cast<Index>(draw.fork().bits(0)) >> (64 - 8 * width);

    const bool fortran = draw.one_in(2);
    const bool big = draw.one_in(2);
    std::vector<Index> stored(expected.begin(), expected.end());
    if (fortran) {
      TensorView<Index>::column_major(stored.data(), expected.shape())
          .for_each([next = expected.begin()](Index& value) mutable { value = *next++; });
    }
    std::string values;
    for (const Index value : stored) {
      values += little(value, width);
      if (big) std::reverse(values.end() - width, values.end());
    }
    const std::string bytes = npy(dictionary(text(big ? ">i" : "<i", width), shape, fortran),
                                  values, static_cast<int>(draw.between(1, 3)));
    const auto path = folder.write("a.npy", bytes);
    CHECK(io::read_npy<Index>(path) == expected);
    CHECK(io::Npz(folder.write("a.npz", zip64("x.npy", bytes))).read<Index>("x") == expected);

    const io::NpyDataset data(path, path);
    Tensor<Index> streamed(data.target_shape().batched(data.size()));
    const Index row = data.target_shape().elements();
    for (Index i = 0; i < data.size(); ++i) {
      data.read_target(i, std::span<Index>(streamed.data() + i * row, row));
    }
    CHECK(streamed == expected);
  }
}

TEST_CASE("headers as other writers spell them") {
  CHECK(read<Index>(npy(R"({"shape":(2L,),"fortran_order":False,"descr":"u1"})", "\1\2")) ==
        Tensor<Index>({2}, {1, 2}));
  CHECK(read<Index>(npy(dictionary("|i1", ""), "\xFF")) == Tensor<Index>(Shape{}, {-1}));
}

TEST_CASE("a conversion may round a real, and lose nothing else") {
  const auto real = [](double value) {
    return npy(dictionary("<f8", "2,"), little(0, 8) + little(std::bit_cast<Index>(value), 8));
  };
  CHECK(read<Index>(real(3))(1) == 3);
  CHECK(read<float>(real(0.1))(1) == 0.1F);
  check_refuses<Index>(real(2.5), "value number 1 is 2.5");
  check_refuses<Index>(real(NAN), "nan");
  check_refuses<Index>(real(0x1p63), "cannot hold");
  check_refuses<float>(real(1e300), "1e+300");
  check_refuses<bool>(real(2), "is 2,");
  check_refuses<bool>(npy(dictionary("|i1", "1,"), "\xFF"), "is -1");
  check_refuses<Index>(npy(dictionary("<u8", "1,"), little(-1, 8)), "cannot hold");
}

TEST_CASE("a bad NPY file is refused with its name and the cause") {
  check_refuses("", "is empty");
  check_refuses("<!DOCTYPE html>", "web page");
  check_refuses(fixture_bytes("stored.npz"), "io::Npz");
  check_refuses(npy(dictionary("|O", "1,"), ""), "pickled");
  check_refuses(npy(dictionary("<c8", "1,"), "12345678"), "<c8");
  check_refuses(npy("{'descr': [('a', '<f4')]}", ""), "structured");
  check_refuses(npy(dictionary("u1", "-1,"), ""), "expected a size at character 51");
  check_refuses(npy("{'descr': 'u1'}", ""), "fortran_order");
  check_refuses(npy(dictionary("u1", "1000000, 1000000"), "a"), "too short");
  check_refuses(npy(dictionary("u1", "9999999999, 9999999999"), ""), "too many elements");
  check_refuses(npy(dictionary("u1", "1,"), "ab"), "goes on after");
  check_refuses(npy(dictionary("u1", "1,"), "a", 4), "version 4");
  check_throws<FileError>([] { io::Npz(fixture("fortran.npy")); }, {"io::read_npy"});
}

TEST_CASE("property: an archive that is cut or changed is never misread") {
  const TemporaryFolder folder;
  for (const auto& [file, name] : {std::pair("stored.npz", "arr_0"), {"deflated.npz", "f4"}}) {
    const std::string whole = fixture_bytes(file);
    for (std::size_t place = 0; place < whole.size(); place += 5) {
      const auto cut = folder.write("cut.npz", whole.substr(0, place));
      check_throws<FileError>([&] { io::Npz{cut}; }, {"cut.npz"});
      std::string changed = whole;
      changed[place] ^= 4;
      try {
        const auto values = io::Npz(folder.write("a.npz", changed)).read<float>(name);
        CHECK(values == counting());
      } catch (const FileError& error) {
        CHECK(std::string_view(error.what()).find("a.npz") != std::string::npos);
      }
    }
  }
}

TEST_CASE("an archive may be empty, and an unreadable member says why") {
  const TemporaryFolder folder;
  CHECK(io::Npz(folder.write("empty.npz", "PK\5\6" + std::string(18, '\0'))).names().empty());

  const std::string whole = zip64("x.npy", npy(dictionary("u1", "1,"), "a"));
  const auto refuses = [&](std::size_t place, char byte, const char* words) {
    std::string changed = whole;
    changed[place] = byte;
    check_throws<FileError>([&] { io::Npz(folder.write("a.npz", changed)).read<float>("x"); },
                            {"a.npz: x.npy", words});
  };
  const std::size_t entry = whole.find("PK\1\2");
  refuses(entry - 1, 'b', "checksum is wrong");
  refuses(entry + 8, 1, "is encrypted");
  refuses(entry + 10, 12, "ZIP method 12");
  refuses(entry + 60, 1, "too short for its size");
}

TEST_CASE("an archive's directory has a limit") {
  const TemporaryFolder folder;
  const std::string entry = "PK\1\2" + std::string(24, '\0') + little(1, 2) + little(0, 2) +
                            little(65535, 2) + std::string(12, '\0') + 'x' +
                            std::string(65535, ' ');
  constexpr Index entries = 2100;
  std::ofstream out(folder.path() / "a.npz", std::ios::binary);
  for (Index i = 0; i < entries; ++i) out << entry;
  out << "PK\5\6" + little(0, 4) + little(entries, 2) + little(entries, 2) +
             little(entries * std::ssize(entry), 4) + little(0, 6)
      << std::flush;
  check_throws<FileError>([&] { io::Npz(folder.path() / "a.npz"); }, {"limit of 134217728 bytes"});
}

TEST_CASE("threads may read one archive at once") {
  const io::Npz archive(fixture("deflated.npz"));
  std::atomic<int> right = 0;
  const auto read_often = [&] {
    for (int i = 0; i < 200; ++i) right += archive.read<float>("f4") == counting() ? 1 : 0;
  };
  std::thread other(read_often);
  read_often();
  other.join();
  CHECK(right == 400);
}

TEST_CASE("a file larger than memory streams, and is refused whole") {
  const TemporaryFolder folder;
  const Index rows = static_cast<Index>(detail::memory_limit()) / 1000;
  const std::string header = npy(dictionary("|u1", text(rows, ", 1024")), "");
  const auto path = folder.write("sparse.npy", header);
  std::filesystem::resize_file(path, header.size() + rows * 1024 - 1);
  std::ofstream(path, std::ios::app) << '\x33';

  const io::NpyInputs data(path, 255);
  CHECK(input_of(data, rows - 1).back() == 0.2F);
  check_throws<ShapeError>([&] { input_of(data, rows); }, {"no sample"});
  check_throws<FileError>([&] { io::read_npy<float>(path); }, {"MB of memory", "NpyDataset"});
  check_throws<FileError>([&] { io::NpyDataset(path, fixture("fortran.npy")); },
                          {"sparse.npy", "fortran.npy has 2"});
}

TEST_CASE("property: CIFAR records come back, from a folder as people have it") {
  const TemporaryFolder folder;
  Draw draw(1);
  std::vector<Index> labels;
  std::vector<std::uint8_t> pixels;
  for (int batch = 1; batch <= 5; ++batch) {
    std::string bytes;
    for (Index left = draw.between(1, 3); left > 0; --left) {
      bytes += static_cast<char>(labels.emplace_back(draw.between(0, 9)));
      for (int i = 0; i < 3072; ++i) {
        bytes +=
            static_cast<char>(pixels.emplace_back(static_cast<std::uint8_t>(draw.between(0, 255))));
      }
    }
    folder.write(text("cifar-10-batches-bin/data_batch_", batch, batch == 2 ? ".BIN" : ".bin"),
                 bytes);
  }
  folder.write("cifar-10-batches-bin/batches.meta.txt",
               "\xEF\xBB\xBFplane\r\nb\r\nc\r\nd\r\ne\r\nf\r\ng\r\nh\r\ni\r\nfire truck \r\n\r\n");
  const io::Cifar data = io::read_cifar10(folder.path(), io::Split::train);
  CHECK(labels_of(data) == labels);
  CHECK(std::equal(pixels.begin(), pixels.end(), data.inputs().data()));
  CHECK(data.class_names().front() == "plane");
  CHECK(data.class_names().back() == "fire truck");
}

TEST_CASE("CIFAR-100 has two labels, and bad files are refused") {
  const TemporaryFolder folder;
  folder.write("test.bin", cifar_record("\23\143"));
  const io::Cifar fine = io::read_cifar100(folder.path(), io::Split::test);
  CHECK(fine.class_names().at(labels_of(fine)[0]) == "99");
  CHECK(input_of(fine, 0)[1023] == 1);
  CHECK(input_of(fine, 0)[2048] == 0.2F);
  CHECK(labels_of(io::read_cifar100(folder.path(), io::Split::test, io::CifarLabels::coarse))[0] ==
        19);

  const auto refuses = [&](const char* name, const std::string& bytes, std::string_view cause) {
    folder.write(name, bytes);
    check_throws<FileError>([&] { io::read_cifar10(folder.path(), io::Split::test); },
                            {name, cause});
  };
  refuses("cifar-10-binary.tar.gz", "", "unpack");
  refuses("test_batch", "", "Python version");
  refuses("test_batch.bin", cifar_record("\1") + "\1", "records of 3073");
  refuses("test_batch.bin", cifar_record("\1") + cifar_record("\12"), "byte 3073 has the label 10");
  refuses("batches.meta.txt", "cat\n", "1 class names, not 10");
}

}  // namespace test_of_io_arrays
