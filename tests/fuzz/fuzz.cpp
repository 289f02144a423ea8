// libFuzzer's entry for every parser, chosen by --target=NAME; see scripts/fuzz.sh. A reader may
// refuse its input with the error that it documents. Anything else is a finding.

#include <sys/mman.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include <dlpar/data/transforms/preprocess.hpp>
#include <dlpar/hugging_face.hpp>
#include <dlpar/io/checkpoint/checkpoint_metadata.hpp>
#include <dlpar/io/checkpoint/model_metadata.hpp>
#include <dlpar/io/datasets/csv.hpp>
#include <dlpar/io/datasets/npy_dataset.hpp>
#include <dlpar/io/formats/cifar_files.hpp>
#include <dlpar/io/formats/idx.hpp>
#include <dlpar/io/formats/image/decode_image.hpp>
#include <dlpar/io/formats/image/read_image.hpp>
#include <dlpar/io/formats/npy.hpp>
#include <dlpar/io/formats/safetensors.hpp>
#include <dlpar/perf/files/network_file.hpp>
#include <dlpar/perf/files/profile.hpp>
#include <dlpar/perf/predict.hpp>
#include <dlpar/tokenizer.hpp>
#include <dlpar/tune/bohb.hpp>
#include <dlpar/tune/files/journal_reader.hpp>
#include <dlpar/tune/scheduler.hpp>

#include "support/temporary_folder.hpp"

using namespace dlpar;
using Path = std::filesystem::path;

namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

template <class Refusal = FileError>
void may_refuse(FunctionRef<void()> read) {
  try {
    read();
  } catch (const Refusal& refusal) {
    require(*refusal.what() != '\0');
  }
}

void fuzz_numpy(const Path& path, std::string_view /*bytes*/) {
  may_refuse([&] {
    const io::Npz archive(path);
    for (const std::string& name : archive.names()) may_refuse([&] { archive.read<float>(name); });
  });
  may_refuse([&] { io::read_npy<float>(path); });
  may_refuse([&] {
    const auto whole = io::read_npy<Index>(path);
    const io::NpyDataset streamed(path, path);
    if (whole.size() == 0) return;
    std::vector<Index> last(streamed.target_shape().elements());
    streamed.read_target(streamed.size() - 1, std::span<Index>(last));
    require(std::equal(last.begin(), last.end(), whole.end() - last.size()));
  });
}

void fuzz_csv(const Path& path, std::string_view bytes) {
  // The length picks the options, so that the input stays a plain table.
  io::CsvOptions options;
  if (bytes.size() % 4 == 1) options = {.targets = {"kind"}, .missing = 0, .decimal = ','};
  if (bytes.size() % 4 == 2) options = {.ignore = {1}, .separator = ' ', .skip_lines = 1};
  may_refuse([&] {
    const auto data = io::read_csv_classification(path, options);
    data.targets().for_each([&](Index label) { require(label < std::ssize(data.class_names())); });
  });
  may_refuse([&] {
    for (const float value : io::read_csv_features(path, options)) require(std::isfinite(value));
  });
  may_refuse([&] {
    if (options.targets.empty()) options.targets = {-1};
    const Table table = io::read_table(path, options);
    const auto transform = TableTransform::for_regression(table.select({0, table.size() / 2}));
    require(TableTransform::parse(transform.to_string()) == transform);
    const TableRegression data = TableTransform::for_regression(table).regression(table);
    std::vector<double> input(data.input_shape().elements());
    for (Index row = 0; row < data.size(); ++row) {
      data.read_input(row, std::span(input));
      for (const double value : input) require(std::isfinite(value));
    }
    transform.regression(table);
  });
}

void fuzz_cifar(const Path& path, std::string_view /*bytes*/) {
  may_refuse([&] { detail::read_cifar_files({path}, {1, 0, 10, ""}, {}); });
  may_refuse([&] { detail::read_cifar_files({path, path}, {2, 1, 100, ""}, {}); });
  may_refuse([&] { detail::read_class_names(path, 10); });
}

void fuzz_idx(const Path& path, std::string_view /*bytes*/) {
  may_refuse([&] {
    const detail::IdxFile file(path);
    file.to_tensor<std::uint8_t>(file.shape());
  });
}

void fuzz_safetensors(const Path& path, std::string_view /*bytes*/) {
  may_refuse([&] {
    const io::Safetensors file(path);
    for (const auto& [name, entry] : file.entries()) {
      if (entry.is_real()) file.read<double>(name);
    }
    may_refuse([&] { detail::to_metadata(detail::model_info_of(file), {}); });
    detail::to_metadata(detail::checkpoint_header_of(file));
  });
}

void fuzz_image(const Path& path, std::string_view bytes) {
  // Directly too, since in a PNG file a checksum guards it.
  const int orientation = detail::exif_orientation(bytes);
  require(orientation >= 1 && orientation <= 8);
  may_refuse([&] {
    const auto image = detail::decode_image(
        path,
        {PerChannel{0, 0.5, 1}, bytes.size() % 2 == 0 ? 8 : 16, bytes.size() % 8 == 0, 1 << 14});
    std::array<float, 3 * 4 * 5> input{};
    preprocess(image.view(), {.height = 4, .width = 5}, std::span<float>(input),
               {.flip = true, .shift = 1, .resized_crop = bytes.size() % 2 == 1},
               Random(bytes.size()));
  });
}

void fuzz_transform(const Path& /*path*/, std::string_view bytes) {
  may_refuse<Error>([&] {
    const auto columns = TableTransform::parse(bytes);
    require(TableTransform::parse(columns.to_string()) == columns);
    columns.inputs(Table({{"a", std::vector<double>{1}}, {"b", std::vector<std::string>{"c"}}}));
  });
  std::optional<ImageTransform> transform;
  may_refuse<Error>([&] { transform = ImageTransform::parse(bytes); });
  if (!transform) return;
  require(ImageTransform::parse(transform->to_string()) == *transform);
  if (transform->output_shape().elements() > 1 << 14) return;
  const Tensor<std::uint8_t> image({3, 3, 7});
  std::vector<float> input(transform->output_shape().elements());
  preprocess(image.view(), *transform, std::span<float>(input));
}

void fuzz_json(const Path& path, std::string_view /*bytes*/) {
  may_refuse([&] { io::read_profile(path); });
  may_refuse<Error>([&] {
    const perf::Machine machine{{"", 1e9, 1e9, 0, 0, 0, 1, 0, true, true}, {1e9}};
    const perf::Network network = io::read_network(path).network;
    require(network.flops() >= 0);
    require(perf::predict_step(network, ModelParallel<>{}, machine, {5, 3}).step_seconds > 0);
  });
}

void fuzz_journal(const Path& path, std::string_view bytes) {
  const auto schedule = tune::Hyperband{9}.schedule();
  may_refuse([&] { detail::search_in(path, bytes); });
  detail::Scheduler scheduler({{{"x"}}, schedule.trials(), {.sampler = tune::Bohb{}}}, schedule);
  may_refuse([&] {
    const auto replay = [&](const tune::Evaluation& result) { scheduler.record(result); };
    require(detail::replay_journal(path, bytes, {{"seed", "0"}}, replay) <= bytes.size());
    while (auto task = scheduler.next([](Index /*trial*/) { return true; })) {
      task->loss = task->point[0];
      scheduler.record(*task);
    }
  });
}

void fuzz_tokens(const Path& path, std::string_view bytes) {
  may_refuse<Error>([&] {
    const Index width = bytes.size() % 3 == 0 ? 4 : 0;
    const TokenDataset data = io::open_tokens(path, 2, {.token_bytes = width});
    std::array<Index, 2> target{};
    std::array<float, 2> input{};
    data.read_target(data.size() - 1, std::span<Index>(target));
    data.read_input(data.size() - 1, std::span<float>(input));
    require(static_cast<Index>(input[1]) == target[0]);
  });
}

void encode_sample(const Path& path) {
  may_refuse<Error>([&] {
    const io::Tokenizer tokenizer(path);
    tokenizer.decode(tokenizer.encode("ab  <s> 12 b\u00e9'll\n\n<e>aab "));
  });
}

/// A zero byte lies between two. One that is empty is not written.
void write_files(const test::TemporaryFolder& folder, std::initializer_list<const char*> names,
                 std::string_view bytes) {
  for (const char* const name : names) {
    const std::string_view content = bytes.substr(0, bytes.find('\0'));
    if (!content.empty()) folder.write(name, std::string(content));
    bytes.remove_prefix(std::min(content.size() + 1, bytes.size()));
  }
}

/// As tokenizer.json; or as the files of an older folder, with a zero byte between two.
void fuzz_tokenizer(const Path& path, std::string_view bytes) {
  if (bytes.find('\0') == std::string_view::npos) return encode_sample(path);
  const test::TemporaryFolder folder;
  write_files(folder,
              {"vocab.json", "merges.txt", "tokenizer_config.json", "added_tokens.json",
               "special_tokens_map.json"},
              bytes);
  encode_sample(folder.path());
}

/// As config.json, an index of shards and preprocessor_config.json, with a zero byte between two.
void fuzz_folder(const Path& /*path*/, std::string_view bytes) {
  const test::TemporaryFolder folder;
  const char* const weights = bytes.find("llama") != std::string_view::npos ? "llama"
                              : bytes.find("vit") != std::string_view::npos ? "vit"
                                                                            : "gpt2";
  std::filesystem::copy(Path(DLPAR_FIXTURES "/files") / weights, folder.path());
  write_files(folder, {"config.json", "model.safetensors.index.json", "preprocessor_config.json"},
              bytes);
  may_refuse<Error>([&] {
    const io::HuggingFaceModel model(folder.path());
    const detail::GraphBuilder<void> graph(model.takes_images() ? model.image_classifier()
                                                                : model.language_model(1));
    std::vector<ParameterInfo> parameters;
    for (const detail::Graph::Parameter& parameter : graph.parameters()) {
      if (!parameter.owner) parameters.push_back({parameter.name, parameter.spec.shape, {}, {}});
    }
    detail::config_text(model.folder(), NumberType::of<float>());
    require(detail::FolderWeights(model.folder(), parameters).report().loaded.size() ==
            parameters.size());
    if (model.takes_images())
      require(model.image_transform().output_shape() == graph.input_shape());
  });
}

void fuzz_text(const Path& path, std::string_view /*bytes*/) {
  static const io::Tokenizer tokenizer(DLPAR_FIXTURES "/files/tokenizer.json");
  std::string content;
  may_refuse([&] { content = io::read_text(path); });
  require(tokenizer.decode(tokenizer.encode(content)) == content);
}

struct Target {
  std::string_view flag;
  void (*read)(const Path&, std::string_view);
};

constexpr std::array<Target, 13> targets{{{"--target=numpy", fuzz_numpy},
                                          {"--target=csv", fuzz_csv},
                                          {"--target=cifar", fuzz_cifar},
                                          {"--target=idx", fuzz_idx},
                                          {"--target=safetensors", fuzz_safetensors},
                                          {"--target=image", fuzz_image},
                                          {"--target=json", fuzz_json},
                                          {"--target=journal", fuzz_journal},
                                          {"--target=transform", fuzz_transform},
                                          {"--target=tokens", fuzz_tokens},
                                          {"--target=tokenizer", fuzz_tokenizer},
                                          {"--target=folder", fuzz_folder},
                                          {"--target=text", fuzz_text}}};
const Target* chosen = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  for (const std::string_view argument : std::span(*arguments, *count)) {
    for (const Target& target : targets) {
      if (target.flag == argument) chosen = &target;
    }
  }
  if (chosen != nullptr) return 0;
  std::fputs("--target=NAME must name a parser\n", stderr);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const int file = memfd_create("input", 0);
  static const Path path = detail::text("/proc/self/fd/", file);
  require(ftruncate(file, 0) == 0 && pwrite(file, data, size, 0) == static_cast<ssize_t>(size));
  chosen->read(path, {reinterpret_cast<const char*>(data), size});
  return 0;
}

// NOLINTEND(readability-identifier-naming)
