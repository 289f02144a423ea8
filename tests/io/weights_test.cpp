#include <sys/resource.h>

#include <csignal>

#include <dlpar/io.hpp>

#include "support/temporary_folder.hpp"
#include "support/training.hpp"

namespace test_of_io_weights {

using namespace dlpar;
using namespace dlpar::test;

constexpr auto net =
    Sequential{Input{2, 5, 5}, Conv2d{3, 3}, ReLU{}, Flatten{}, Linear{7}, Linear{2, false}};

template <class Network>
auto make(Group& world, const AnyPlan& plan, const Network& network, std::uint64_t seed) {
  return make_trainer<Cpu<float>>(plan, world, network, SoftmaxCrossEntropy{}, Sgd{}, {seed});
}

std::string file_with(const std::string& header, std::size_t data_bytes) {
  const auto length = std::bit_cast<std::array<char, 8>>(std::uint64_t{header.size()});
  return std::string(length.data(), 8) + header + std::string(data_bytes, '\0');
}

std::string entry(const std::string& name, const std::string& shape, const std::string& offsets) {
  return '"' + name + R"(":{"dtype":"F32","shape":)" + shape + R"(,"data_offsets":)" + offsets +
         '}';
}

void check_refuses(const std::string& bytes, std::string_view cause) {
  const TemporaryFolder folder;
  check_throws<FileError>([&] { io::Safetensors(folder.write("bad.bin", bytes)); },
                          {"bad.bin: ", cause});
}

TEST_CASE("weights are saved with PyTorch's names and shapes, the same under any plan") {
  const TemporaryFolder folder;
  std::vector<float> saved;
  on_one_worker([&](Group& world) {
    const auto trainer = make(world, DataParallel<>{}, net, 1);
    io::save_weights(trainer, folder.path() / "one");
    saved = all_weights(trainer);
  });
  const io::Safetensors file(folder.path() / "one");
  CHECK(file.entries().size() == 5);
  CHECK(file.entries().at("0.weight").shape == Shape{3, 2, 3, 3});
  CHECK(file.entries().at("3.weight").shape == Shape{7, 27});
  CHECK(file.entries().at("3.bias").dtype == "F32");

  for (const auto& plan : all_plans()) {
    launch({.workers = 3}, [&](Group& world) {
      auto trainer = make(world, plan.second, net, 2);
      io::load_weights(trainer, folder.path() / "one");
      CHECK(all_weights(trainer) == saved);
      io::save_weights(trainer, folder.path() / "three");
    });
    CHECK(folder.read("three") == folder.read("one"));
  }
}

TEST_CASE("a parameter of several chunks makes the round trip") {
  const TemporaryFolder folder;
  const auto wide = Sequential{Input{1000}, Linear{2300}};
  launch({.workers = 2}, [&](Group& world) {
    const auto first = make(world, Hybrid<>{}, wide, 1);
    auto second = make(world, Hybrid<>{}, wide, 2);
    io::save_weights(first, folder.path() / "wide");
    io::load_weights(second, folder.path() / "wide");
    CHECK(all_weights(first) == all_weights(second));
  });
}

TEST_CASE("weights of another network are refused on every worker, and change nothing") {
  const TemporaryFolder folder;
  const auto path = folder.path() / "other";
  launch({.workers = 2}, [&](Group& world) {
    const auto check_refused = [&](const auto& other,
                                   std::initializer_list<std::string_view> words) {
      io::save_weights(make(world, Hybrid<>{}, other, 1), path);
      auto trainer = make(world, Hybrid<>{}, Sequential{Input{3}, Linear{4}, Linear{2, false}}, 2);
      const auto before = all_weights(trainer);
      check_throws<FileError>([&] { io::load_weights(trainer, path); }, words);
      CHECK(all_weights(trainer) == before);
    };
    check_refused(Sequential{Input{3}, Linear{4}, Linear{5}},
                  {"other: 1.weight", "[5, 4]", "[2, 4]"});
    check_refused(Sequential{Input{3}, Linear{4}, Linear{2}}, {"1.bias", "does not have"});
    check_refused(Sequential{Input{3}, Linear{4}}, {"no tensor 1.weight"});
  });
}

TEST_CASE("a failed save is an error on every worker, and keeps the old file") {
  const TemporaryFolder folder;
  const auto path = folder.write("model", "old");
  const auto save = [](const std::filesystem::path& to, std::string_view cause) {
    launch({.workers = 2}, [&](Group& world) {
      check_throws<FileError>([&] { io::save_weights(make(world, Hybrid<>{}, net, 1), to); },
                              {to.string(), cause});
    });
  };
  save(folder.path() / "missing" / "model", "No such file");
  save(folder.path(), "not a regular file");

  // A limit on the size of files stands in for a full disk.
  rlimit original{};
  getrlimit(RLIMIT_FSIZE, &original);
  const rlimit small{700, original.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  save(path, "too large");
  setrlimit(RLIMIT_FSIZE, &original);
  io::require_writable(path);
  CHECK(folder.read("model") == "old");
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("saving through a link keeps the link") {
  const TemporaryFolder folder;
  std::filesystem::create_symlink(folder.write("real", "old"), folder.path() / "link");
  on_one_worker([&](Group& world) {
    io::save_weights(make(world, Hybrid<>{}, net, 1), folder.path() / "link");
  });
  CHECK(std::filesystem::is_symlink(folder.path() / "link"));
  CHECK(io::Safetensors(folder.path() / "real").entries().size() == 5);
}

TEST_CASE("every type of real number that PyTorch saves is read") {
  const io::Safetensors file(DLPAR_FIXTURES "/pytorch_values.safetensors");
  const Tensor<float> numbers({6}, {0, -1.5, 0x1p-24, 0.15625, 57344, -INFINITY});
  for (const std::string type : {"float16", "bfloat16", "float32", "float64"}) {
    CHECK(file.read<float>("types/torch." + type) == numbers);
  }
  check_throws<FileError>([&] { file.read<float>("types/torch.int64"); }, {"is I64"});
}

TEST_CASE("what the format allows is accepted") {
  const TemporaryFolder folder;
  const io::Safetensors file(folder.write(
      "odd",
      file_with('{' + entry("late", "[2]", "[4,12]") + R"(,"__metadata__":null,)" +
                    entry("none", "[0,3]", "[4,4]") + ',' +
                    entry("sc\\u00e4lar", "[]", R"([0,4],"more":{"shape":[1.5,null]})") + "}  ",
                12)));
  CHECK(file.read<float>("late").size() == 2);
  CHECK(file.read<float>("none").shape() == Shape{0, 3});
  CHECK(file.read<double>("sc\xc3\xa4lar").shape() == Shape{});
  CHECK(io::Safetensors(folder.write("empty", file_with("{}", 0))).entries().empty());

  const std::string name = "a \"b\"\\\n";
  const auto preamble = detail::safetensors_preamble<double>({{name, Shape{0}}});
  CHECK(io::Safetensors(folder.write("quoted", preamble)).entries().contains(name));
}

TEST_CASE("a bad safetensors file is refused with its name and the cause") {
  const auto one = [](const std::string& shape, const std::string& offsets, std::size_t bytes) {
    return file_with('{' + entry("w", shape, offsets) + '}', bytes);
  };
  const auto two = [](const std::string& name, const std::string& offsets, std::size_t bytes) {
    return file_with('{' + entry("w", "[1]", "[0,4]") + ',' + entry(name, "[1]", offsets) + '}',
                     bytes);
  };
  check_refuses(one("[1000,1000]", "[0,4]", 4), "[1000, 1000], but its data_offsets span 4");
  check_refuses(one("[1000,1000]", "[0,4000000]", 4), "ends before the data of w");
  check_refuses(one("[4294967296,4294967296]", "[0,0]", 0), "too many elements");
  check_refuses(one("[1.0]", "[0,4]", 4), "wrong kind of value in w, shape");
  check_refuses(one("[-1]", "[0,4]", 4), "wrong kind");
  check_refuses(one("[[1]]", "[0,4]", 4), "wrong kind");
  check_refuses(one("[1]", "[0]", 4), "two data_offsets");
  check_refuses(one("[1]", "[0,4]", 5), "1 bytes after");
  check_refuses(two("v", "[8,12]", 12), "gap");
  check_refuses(two("v", "[0,4]", 4), "overlap");
  check_refuses(two("w", "[4,8]", 8), "w twice");
  check_refuses(file_with(R"({"__metadata__":{"step":3}})", 0), "__metadata__, step");
  check_refuses(file_with("[]", 0), "not a JSON object");
  check_refuses(file_with("{\"w\":", 0), "not valid JSON");
  check_refuses("PK\3\4 and so on", "torch.save");
  check_refuses("abc", "too short");
  check_throws<FileError>([] { io::Safetensors("/"); }, {"folder"});
}

TEST_CASE("property: a file that is cut anywhere is refused") {
  const std::string whole = detail::safetensors_preamble<float>({{"w", Shape{2}}}) + "12345678";
  for (std::size_t size = 0; size < whole.size(); ++size) check_refuses(whole.substr(0, size), "");
}

TEST_CASE("a partial load takes what fits, and reports the rest") {
  const TemporaryFolder folder;
  const auto path = folder.path() / "weights";
  launch({.workers = 2}, [&](Group& world) {
    const auto trainer_of = [&](const auto& network, std::uint64_t seed) {
      return make_trainer<ModelParallel<>, Cpu<double>>(world, network, SoftmaxCrossEntropy{},
                                                        Sgd{}, {.seed = seed});
    };
    const auto old =
        trainer_of(Sequential{Input{3}, Linear{4}, Linear{9}, Named{"extra", Linear{2, false}}}, 1);
    io::save_weights(old, path);
    auto tuned = trainer_of(
        Sequential{Input{3}, Linear{4}, Linear{2, false}, Named{"head", Linear{2, false}}}, 2);
    const Tensor<double> own = tuned.parameters().get("1.weight");
    CHECK(detail::text(io::load_weights(tuned, path, {.partial = true})) ==
          "loaded 2 tensors; not in the file: head.weight; of another shape: 1.weight; not in the "
          "network: 1.bias, extra.weight");
    CHECK(tuned.parameters().get("0.weight") == old.parameters().get("0.weight"));
    CHECK(tuned.parameters().get("1.weight") == own);
    auto foreign = trainer_of(Sequential{Input{3}, Linear{5}}, 2);
    check_throws<FileError>([&] { io::load_weights(foreign, path, {.partial = true}); },
                            {"no tensor that fits"});
  });
}

TEST_CASE("a checksum counts if the header is laid out as dlpar's, however it escapes its text") {
  const TemporaryFolder folder;
  const auto checksum = [&](const std::string& metadata, const char* gap) {
    const std::string header = R"({"__metadata__":{"format":"pt",)" + metadata + '}' + gap + '}';
    const std::string length = static_cast<char>(header.size()) + std::string(7, '\0');
    return detail::checksum_of(io::Safetensors(folder.write("file", length + header)));
  };
  using detail::Checksum;
  for (const std::string note : {R"("note":"a\n")", R"("note":"a\u000a")", R"("note":"\"} \\")"}) {
    INFO(note);
    CHECK(checksum(R"("dlpar.checksum":"1",)" + note, " ") == Checksum::in_metadata);
    CHECK(checksum(R"("dlpar.checksum":"1",)" + note, "") == Checksum::none);
    CHECK(checksum(R"("dlpar.checkpoint":"2",)" + note, "") == Checksum::last);
    CHECK(checksum(note + R"(,"dlpar.checkpoint":"2")", "") == Checksum::none);
  }
}

}  // namespace test_of_io_weights
