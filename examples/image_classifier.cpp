// A folder of photos in, a ResNet or a ViT out; and its predictions for new photos.
//
//   image_classifier --train photos --model pets.safetensors --init resnet18.safetensors
//   image_classifier --model pets.safetensors new.jpg other.png
//   image_classifier --train photos --model pets --init vit-base-patch16-224

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <optional>
#include <set>

#include <dlpar/dlpar.hpp>
#include <dlpar/hugging_face.hpp>
#include <dlpar/images.hpp>
#include <dlpar/io.hpp>

#include "checkpoint_flags.hpp"
#include "class_report.hpp"
#include "parallelism.hpp"

using namespace dlpar;

namespace {

struct Settings {
  Parallelism parallelism;
  CheckpointFlags checkpoint;
  std::string net;
  std::string folder;
  std::string validation_folder;
  std::string class_weights;
  std::string model;
  std::string init;
  std::string logs;
  std::vector<std::string> photos;
  Index epochs = 10;
  Index batch = 32;
  Index size = 0;
  Index patience = 0;
  std::optional<double> lr;
  double validation = 0.1;
  std::uint64_t seed = 0;
  bool only_head = false;
  bool no_stratify = false;
  bool skip_corrupt = false;
  bool logits = false;
  bool json = false;
};

auto make_network(const std::string& name, Index classes, const ImageTransform& transform) {
  const Size2 size{transform.height, transform.width};
  return name == "resnet50" ? models::resnet50(classes, size) : models::resnet18(classes, size);
}

/// A ViT is a Hugging Face folder, and a ResNet a file.
std::optional<io::HuggingFaceModel> open_vit(const std::string& path) {
  if (!std::filesystem::is_directory(path)) return std::nullopt;
  return io::HuggingFaceModel(path);
}

/// For the weights at `path`: if they are timm's, their config.json has the defaults.
ImageTransform settle_network(Settings& settings, std::string& path) {
  const std::optional<io::TimmModel> timm = io::find_timm_model(path, settings.size);
  if (timm && timm->architecture != "resnet18" && timm->architecture != "resnet50")
    throw Error(path + " is a " + timm->architecture +
                ", but this program has only resnet18 and resnet50");
  if (settings.net.empty()) settings.net = timm ? timm->architecture : "resnet18";
  if (!timm) return ImageTransform::imagenet(settings.size > 0 ? settings.size : 224);
  path = timm->weights;
  return timm->transform;
}

io::ImageFolder open_photos(Group& world, const Settings& settings, const std::string& folder,
                            const ImageTransform& transform,
                            const std::vector<std::string>& classes = {}) {
  const io::ImageFolder photos(
      world, folder,
      {.transform = transform,
       .augmentation = {.flip = true, .resized_crop = true, .min_area = 0.4},
       .class_names = classes,
       .skip_corrupt = settings.skip_corrupt});
  if (world.rank() > 0) return photos;
  for (const io::SkippedPhoto& photo : photos.skipped())
    std::cerr << "skipped " << photo.message << '\n';
  std::cerr << photos.size() << " photos of " << photos.class_names().size() << " classes; "
            << photos.skipped().size() << " corrupt, " << photos.ignored().size()
            << " other files\n";
  return photos;
}

DatasetSplit<io::ImageFolder> divide(Group& world, const Settings& settings,
                                     const io::ImageFolder& photos) {
  if (settings.validation_folder.empty())
    return settings.no_stratify ? split(photos, settings.validation)
                                : stratified_split(photos, settings.validation);
  const io::ImageFolder others = open_photos(world, settings, settings.validation_folder,
                                             photos.transform(), photos.class_names());
  std::set<std::filesystem::path> trained;
  for (Index i = 0; i < photos.size(); ++i)
    trained.insert(std::filesystem::weakly_canonical(photos.path(i)));
  for (Index i = 0; i < others.size(); ++i) {
    if (trained.contains(std::filesystem::weakly_canonical(others.path(i))))
      throw Error(others.path(i).native() + " is a training photo too, so it cannot validate");
  }
  return {split(photos, 0).train, split(others, 0).train};
}

/// With its first weights, and sure that it can be saved.
Trainer<Cpu<float>> make(Group& world, const Settings& settings,
                         const Subset<io::ImageFolder>& photos,
                         const std::optional<io::HuggingFaceModel>& vit) {
  auto options = settings.parallelism.trainer_options<Cpu<float>>();
  options.seed = settings.seed;
  options.parameters.decays_biases = false;
  if (settings.only_head) options.parameters.frozen = {"*", vit ? "!classifier" : "!fc"};
  const AdamW adamw{.lr = settings.lr.value_or(vit && !settings.only_head ? 5e-5 : 1e-3)};
  const std::vector<double> weights = class_weights(settings.class_weights, class_counts(photos));
  // With weights, smoothing would give a rare class a large share of every other photo's target.
  const SoftmaxCrossEntropy loss{.label_smoothing = weights.empty() ? 0.1 : 0, .weight = weights};
  const auto with = [&](const auto& net) {
    return make_trainer<Cpu<float>>(settings.parallelism.make_plan(), world, net, loss, adamw,
                                    options);
  };
  auto trainer =
      vit ? with(vit->image_classifier())
          : with(make_network(settings.net, std::ssize(photos.class_names()), photos.transform()));
  vit ? io::require_writable(trainer, *vit, settings.model)
      : settings.checkpoint.require_writable(trainer, settings.model);
  if (settings.init.empty()) return trainer;
  const io::LoadReport report = vit ? io::load_weights(trainer, *vit)
                                    : io::load_weights(trainer, settings.init, {.partial = true});
  if (world.rank() == 0) std::cerr << report << '\n';
  return trainer;
}

void train(Group& world, Settings settings) {
  const ImageTransform of_resnet = settle_network(settings, settings.init);
  std::optional<io::HuggingFaceModel> vit = open_vit(settings.init);
  if (!vit && settings.net == "vit")
    throw Error("--net vit needs --init with a Hugging Face folder");
  const io::ImageFolder photos =
      open_photos(world, settings, settings.folder, vit ? vit->image_transform() : of_resnet);
  if (vit) vit = vit->with_classes(photos.class_names());
  const auto parts = divide(world, settings, photos);
  if (world.rank() == 0)
    show_counts(photos.class_names(), class_counts(parts.train), class_counts(parts.validation));
  if (settings.patience > 0 && parts.validation.size() == 0)
    throw Error("--patience needs --validation, and a class of two photos or more");
  auto trainer = make(world, settings, parts.train, vit);

  std::optional<io::TensorBoardLog> board;
  std::optional<io::CsvLog> table;
  if (!settings.logs.empty()) {
    board.emplace(settings.logs);
    table.emplace(std::filesystem::path(settings.logs) / "log.csv");
  }
  const auto validate = [&](const Progress& now) {
    const Metrics metrics = trainer.evaluate(parts.validation, {.batch = settings.batch});
    if (world.rank() == 0)
      std::cerr << "validation accuracy " << metrics.accuracy() << ", loss " << metrics.loss()
                << '\n';
    for (const auto& [name, value] : {std::pair{"validation/accuracy", metrics.accuracy()},
                                      {"validation/loss", metrics.loss()}}) {
      if (board) board->add(now, name, value);
      if (table) table->add(now, name, value);
    }
    return metrics.loss();
  };
  std::optional<EarlyStopping> early;
  if (parts.validation.size() > 0)
    early = {validate, settings.patience > 0 ? settings.patience : settings.epochs + 1};
  // Beside the checkpoint, where a run that is resumed finds it.
  const std::string& checkpoint = settings.checkpoint.path;
  const std::string best = (checkpoint.empty() ? settings.model : checkpoint) + ".best";
  if (settings.patience > 0)
    early->on_best = [&](const Progress&) { io::save_weights(trainer, best); };

  const Progress done = settings.checkpoint.fit(
      trainer, parts.train,
      {.epochs = settings.epochs, .batch = settings.batch, .schedule = CosineDecay{}},
      ProgressBar{}, board, table, early);

  if (settings.patience > 0 && early->epochs_since_best > 0) {
    if (std::isfinite(early->best_score) && std::filesystem::exists(best)) {
      io::load_weights(trainer, best);
    } else if (world.rank() == 0) {
      std::cerr << "the best epoch's weights were not kept, so the model is the last epoch's\n";
    }
  }
  const Metrics last = trainer.evaluate(parts.validation, {.batch = settings.batch});
  if (last.samples > 0 && !std::isfinite(last.loss()))
    throw DivergenceError("the validation loss is not finite; try a smaller learning rate");
  if (vit) {
    io::save_pretrained(trainer, *vit, settings.model);
  } else {
    io::save_model(trainer, settings.model,
                   {.image_transform = photos.transform(), .notes = {{"net", settings.net}}});
  }
  if (world.rank() == 0 && settings.patience > 0 && checkpoint.empty())
    std::filesystem::remove(best);

  const Confusion confusion = trainer.confusion(parts.validation, {.batch = settings.batch});
  if (world.rank() > 0) return;
  const std::vector<double> recalls =
      last.samples > 0 ? show_recalls(photos.class_names(), confusion) : std::vector<double>{};
  if (!settings.json) return;
  print_json({{"validation_accuracy", last.accuracy()},
              {"validation_loss", last.loss()},
              {"validation_samples", last.samples},
              {"epochs", done.epoch},
              {"skipped", std::ssize(photos.skipped())},
              {"validation_recalls", recalls}});
}

/// A file of bare weights is taken for one of ImageNet, with numbers for names.
ModelInfo describe_model(const Settings& settings, const ImageTransform& otherwise) {
  ModelInfo info = io::read_model_info(settings.model);
  info.notes.try_emplace("net", settings.net);
  if (!info.image_transform) info.image_transform = otherwise;
  const Index classes = io::Safetensors(settings.model).real_entry("fc.bias").shape.elements();
  if (!info.class_names.empty()) return info;
  for (Index i = 0; i < classes; ++i) info.class_names.push_back(std::to_string(i));
  return info;
}

/// A line for each photo: its most likely class, that probability, and its path.
void predict(Settings settings) {
  std::vector<std::filesystem::path> paths;
  for (const std::string& given : settings.photos) {
    const auto found = std::filesystem::is_directory(given)
                           ? io::list_photos(given)
                           : std::vector<std::filesystem::path>{given};
    paths.insert(paths.end(), found.begin(), found.end());
  }
  const ImageTransform of_resnet = settle_network(settings, settings.model);
  const std::optional<io::HuggingFaceModel> vit = open_vit(settings.model);
  const ModelInfo info = vit ? ModelInfo{vit->class_names(), vit->image_transform()}
                             : describe_model(settings, of_resnet);
  const CpuOptions cores{.threads = available_cores()};
  const auto model = vit ? io::load_model<Cpu<float>>(vit->image_classifier(), *vit, cores)
                         : io::load_model<Cpu<float>>(
                               make_network(info.notes.at("net"), std::ssize(info.class_names),
                                            *info.image_transform),
                               settings.model, cores);
  const Tensor<float> logits =
      model.predict(io::ImageFiles(paths, *info.image_transform), {.batch = settings.batch});

  const std::size_t classes = info.class_names.size();
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const auto row = std::span(logits).subspan(i * classes, classes);
    const auto best = std::max_element(row.begin(), row.end());
    double sum = 0;
    for (const float logit : row) sum += std::exp(logit - *best);
    std::cout << printable(info.class_names[best - row.begin()]) << '\t' << std::fixed
              << std::setprecision(3) << 1 / sum << '\t' << printable(paths[i].native())
              << std::setprecision(6);
    for (const float logit : row.first(settings.logits ? classes : 0)) std::cout << '\t' << logit;
    std::cout << '\n';
  }
}

void run(Settings& settings) {
  if (settings.model.empty()) throw Error("--model is needed");
  if (settings.folder.empty() && settings.photos.empty())
    throw Error("give --train, or photos to classify");
  if (settings.only_head && settings.init.empty()) throw Error("--only-head needs --init");

  if (!settings.folder.empty()) {
    settings.checkpoint.catch_signals();
    launch(settings.parallelism.launch_options(), [&](Group& world) { train(world, settings); });
  }
  if (!settings.photos.empty()) predict(settings);
}

}  // namespace

int main(int argc, char** argv) {
  constexpr Index million = 1'000'000;
  Settings settings;
  CommandLine command_line(
      "Trains a ResNet or a ViT on a folder of photos, and classifies new ones.");
  command_line.paths("photos", settings.photos, "To classify, or folders of them");
  command_line.path("--model", settings.model,
                    "The file to write, or to classify with; for ViT a folder");
  command_line.path("--train", settings.folder, "A folder with a subfolder for each class");
  command_line.path("--validation-folder", settings.validation_folder,
                    "Another such folder, in place of holding photos out");
  command_line.word("--class-weights", settings.class_weights,
                    "In the loss: balanced, or a number for each class, as in 1,2.5");
  command_line.choice("--net", settings.net, {"resnet18", "resnet50", "vit"},
                      "The network: by default that of timm's weights, or resnet18");
  command_line.path("--init", settings.init,
                    "Start from those of these weights that fit, or from the folder of a ViT or of "
                    "timm's ResNet");
  command_line.flag("--only-head", settings.only_head, "Freeze all but the last layer");
  command_line.count("--size", settings.size, 8, 4096,
                     "The side of a ResNet's input: by default timm's, or 224");
  command_line.count("--epochs", settings.epochs, 0, million, "Passes over the photos");
  command_line.count("--batch", settings.batch, 1, million, "Photos a step, of all workers");
  command_line.real("--lr", settings.lr,
                    "AdamW's learning rate: by default 1e-3, or 5e-5 for a whole ViT");
  command_line.real("--validation", settings.validation, "The share of each class to hold out");
  command_line.flag("--no-stratify", settings.no_stratify, "Hold out photos whatever their class");
  command_line.count("--patience", settings.patience, 1, million,
                     "Stop after this many epochs without a lower validation loss");
  command_line.seed("--seed", settings.seed, "Of the first weights, the order and the crops");
  command_line.flag("--skip-corrupt", settings.skip_corrupt,
                    "Leave out photos that cannot be read");
  command_line.path("--logs", settings.logs, "A folder for TensorBoard's events and log.csv");
  command_line.flag("--logits", settings.logits, "Print all outputs after each path");
  command_line.flag("--json", settings.json, "Print the result of training as one line of JSON");
  settings.checkpoint.add_to(command_line);
  settings.parallelism.add_to(command_line);
  return command_line.run(argc, argv, [&] { run(settings); });
}
