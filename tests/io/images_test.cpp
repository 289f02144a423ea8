#include <numeric>
#include <set>

#include <dlpar/comm/launch.hpp>
#include <dlpar/data/transforms/transform_image.hpp>
#include <dlpar/images.hpp>
#include <dlpar/io/datasets/photo_check.hpp>

#include "io/stored_runs.hpp"
#include "support/check.hpp"
#include "support/samples.hpp"
#include "support/temporary_folder.hpp"

using namespace dlpar;
using namespace dlpar::test;
using Names = std::vector<std::string>;
using Labels = std::vector<Index>;

namespace {

/// What every fixture shows.
Tensor<std::uint8_t> scene() {
  Tensor<std::uint8_t> image({3, 12, 16});
  for (int y = 0; y < 12; ++y) {
    for (int x = 0; x < 16; ++x) {
      image(0, y, x) = static_cast<std::uint8_t>(15 * x);
      image(1, y, x) = static_cast<std::uint8_t>(20 * y);
      image(2, y, x) = static_cast<std::uint8_t>(240 - 5 * x - 10 * y);
    }
  }
  return image;
}

Tensor<std::uint8_t> read(const std::string& bytes) {
  return io::read_image(TemporaryFolder().write("photo.jpg", bytes));
}

void check_refuses(const std::string& bytes, std::string_view cause) {
  check_throws<FileError>([&] { read(bytes); }, {"photo.jpg", cause});
}

const ImageTransform small{.height = 8, .width = 8};

void write_pets(const TemporaryFolder& folder) {
  folder.write("dog/b.JPG", fixture_bytes("rgb.png"));
  folder.write("dog/more/c.jpeg", fixture_bytes("grey.jpg"));
  folder.write("cat/a.png", fixture_bytes("turned6.png"));
}

/// One row of `samples`, which have 8 or 16 bits. With `clear`, that grey level is transparent.
std::string png_row(int colour_type, int bits, const std::vector<int>& samples, int clear = -1) {
  std::string bytes;
  std::vector<png_byte> row;
  for (const int sample : samples) {
    if (bits == 16) row.push_back(static_cast<png_byte>(sample >> 8));
    row.push_back(static_cast<png_byte>(sample));
  }
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp from, png_bytep data, std::size_t size) {
    static_cast<std::string*>(png_get_io_ptr(from))->append(data, data + size);
  };
  png_set_write_fn(png, &bytes, append, [](png_structp) {});
  png_set_user_limits(png, PNG_UINT_31_MAX, 1);
  const int channels = ((colour_type & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1) +
                       ((colour_type & PNG_COLOR_MASK_ALPHA) != 0 ? 1 : 0);
  png_set_IHDR(png, info, static_cast<png_uint_32>(samples.size() / channels), 1, bits, colour_type,
               0, 0, 0);
  png_color_16 key{0, 0, 0, 0, static_cast<png_uint_16>(clear)};
  if (clear >= 0) png_set_tRNS(png, info, nullptr, 0, &key);
  png_write_info(png, info);
  png_write_row(png, row.data());
  png_write_end(png, info);
  png_destroy_write_struct(&png, &info);
  return bytes;
}

std::vector<float> input_from(const std::string& bytes, const ImageTransform& transform) {
  const TemporaryFolder folder;
  return input_of(io::ImageFiles({folder.write("photo.png", bytes)}, transform), 0);
}

ImageTransform row_of(Index width, Index channels = 1) {
  return {.channels = channels, .height = 1, .width = width, .resize = Resize::stretch};
}

void check_near(const std::vector<float>& actual, const std::vector<double>& expected) {
  CHECK(relative_error(actual, expected) < 1e-6);
}

// The fixture and these logits are from version 0.1, and must never be made again.
TEST_CASE("a model of version 1 opens whole, and answers as it did for alpha and 16 bits") {
  const auto model =
      io::load_model<Cpu<double>>(stored_runs::photo_net, DLPAR_FIXTURES "/model_v1.safetensors");
  const ModelInfo& info = model.info();
  CHECK(info.class_names == std::vector<std::string>{"cat", "caf\xC3\xA9"});
  CHECK(info.notes.at("net") == "small");
  const std::vector files{fixture("rgba.png"), fixture("grey16.png")};
  const std::array logits{-0.25720714296866987, -0.12204518606226607, -0.36500502880299185,
                          0.039913255277988065};
  CHECK(relative_error(model.predict(io::ImageFiles(files, *info.image_transform)), logits) < 1e-6);
  check_throws<Error>([&] { model.predict(io::ImageFiles(files, {.height = 4, .width = 4})); },
                      {"another mean"});
}

TEST_CASE("a folder that lacks a class is judged by name, and a replaced photo is other data") {
  const TemporaryFolder folder;
  folder.write("train/colour/1.png", fixture_bytes("rgb.png"));
  for (const char* part : {"train/grey/1.png", "test/grey/1.png"})
    folder.write(part, fixture_bytes("grey16.png"));
  const auto open = [&](const char* part) {
    return io::ImageFolder(folder.path() / part, {.transform = {.height = 4, .width = 4}});
  };
  on_one_worker([&](Group& world) {
    const auto run = [&] {
      auto trainer = make_trainer<DataParallel<>, Cpu<double>>(
          world, stored_runs::photo_net, SoftmaxCrossEntropy{}, AdamW{.lr = 0.05});
      trainer.fit(
          split(open("train"), 0).train,
          {.epochs = 30, .checkpoints = io::checkpoints(trainer, folder.path() / "run", 30)});
      return trainer;
    };
    CHECK(run().evaluate(open("test")).accuracy() == 1);
    folder.write("train/colour/1.png", fixture_bytes("rgba.png"));
    check_throws<Error>(run, {"the inputs differ"});
  });
}

}  // namespace

TEST_CASE("photos of every kind show the same scene") {
  const Tensor<std::uint8_t> colour = scene();
  const Tensor<std::uint8_t> grey = detail::to_grey(colour.view());
  for (const char* name : {"rgb.png", "rgba.png", "interlaced16.png"}) {
    CHECK_MESSAGE(io::read_image(fixture(name)) == colour, std::string(name));
  }
  CHECK(io::read_image(fixture("palette.png"), std::nullopt) == colour);
  for (int turn = 2; turn <= 8; ++turn) {
    CHECK_MESSAGE(io::read_image(fixture(detail::text("turned", turn, ".png"))) == colour, turn);
  }
  for (const char* name : {"rgb.jpg", "progressive.jpg", "cmyk.jpg", "turned6.jpg"}) {
    CHECK_MESSAGE(relative_error(io::read_image(fixture(name)), colour) < 0.01, std::string(name));
  }
  CHECK(io::read_image(fixture("grey_alpha.png")) == grey);
  CHECK(io::read_image(fixture("grey16.png")) == grey);
  CHECK(relative_error(io::read_image(fixture("grey.jpg")), grey) < 0.01);
}

TEST_CASE("property: a photo that is cut is refused, unless all its pixels are there") {
  const TemporaryFolder folder;
  for (const char* name : {"rgb.jpg", "progressive.jpg", "rgb.png"}) {
    const std::string whole = fixture_bytes(name);
    for (std::size_t size = 0; size <= whole.size(); ++size) {
      INFO(std::string(name), size);
      const auto path = folder.write("cut.jpg", whole.substr(0, size));
      if (detail::photo_failure(path).empty()) {
        CHECK(io::read_image(path) == io::read_image(fixture(name)));
      } else {
        CHECK(size < whole.size());
        check_throws<FileError>([&] { io::read_image(path); }, {"cut.jpg"});
      }
    }
  }
}

TEST_CASE("property: an orientation is found in any list of EXIF entries") {
  for (Index seed = 0; seed < 100; ++seed) {
    Draw draw(seed);
    const bool big = draw.one_in(2);
    std::string tiff = big ? "MM" : "II";
    const auto add = [&](Index value, int bytes) {
      for (int i = 0; i < bytes; ++i)
        tiff += static_cast<char>(value >> 8 * (big ? bytes - 1 - i : i));
    };
    const Index gap = draw.between(0, 300);
    const Index others = draw.between(0, 20);
    const Index orientation = draw.between(0, 9);
    add(42, 2);
    add(8 + gap, 4);
    tiff.append(gap, '\1');
    add(others + 1, 2);
    tiff.append(12 * others, '\1');
    add(0x0112, 2);
    add(3, 2);
    add(1, 4);
    add(orientation, 2);
    CHECK(detail::exif_orientation(tiff) == (orientation % 9 == 0 ? 1 : orientation));
    CHECK(detail::exif_orientation(tiff.substr(0, draw.between(0, std::ssize(tiff) - 1))) == 1);
  }
}

TEST_CASE("a bad photo is refused with its name and the cause") {
  check_refuses("", "is empty");
  check_refuses("<!DOCTYPE html>", "web page");
  check_refuses("RIFF1234WEBPVP8 ", "WebP");
  std::string jpeg = fixture_bytes("rgb.jpg");
  check_refuses(jpeg.substr(0, jpeg.size() - 40), "ends early");
  CHECK(read(jpeg + "a video follows") == read(jpeg));
  check_refuses(jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\xEA\x60\xEA\x60"), "60000 by 60000");
  std::string png = fixture_bytes("rgb.png");
  png[png.size() - 20] ^= 1;
  check_refuses(png, "PNG data");
}

TEST_CASE("a drawing on a clear ground is laid on white") {
  const std::vector<double> expected{1, 0.8, 0};
  const std::string rgba = png_row(PNG_COLOR_TYPE_RGBA, 8, {0, 0, 0, 0, 0, 0, 0, 51, 0, 0, 0, 255});
  check_near(input_from(rgba, row_of(3)), expected);
  check_near(input_from(png_row(PNG_COLOR_TYPE_GA, 8, {0, 0, 0, 51, 0, 255}), row_of(3)), expected);
  check_near(input_from(png_row(PNG_COLOR_TYPE_GA, 16, {0, 0, 0, 13107, 0, 65535}), row_of(3)),
             expected);
  check_near(input_from(png_row(PNG_COLOR_TYPE_GRAY, 8, {7, 204, 0}, 7), row_of(3)), expected);
  CHECK(read(rgba) == Tensor<std::uint8_t>({3, 1, 3}, {255, 204, 0, 255, 204, 0, 255, 204, 0}));
  CHECK(io::read_image(fixture("palette.png")) != scene());
}

TEST_CASE("the background may be any colour") {
  ImageTransform transform = row_of(2, 3);
  transform.background = PerChannel{1, 0, 0.2};
  check_near(input_from(png_row(PNG_COLOR_TYPE_GA, 8, {9, 0, 102, 255}), transform),
             {1, 0.4, 0, 0.4, 0.2, 0.4});
}

TEST_CASE("all levels of a 16-bit file reach the network") {
  std::vector<int> ramp(4096);
  std::iota(ramp.begin(), ramp.end(), 0);
  const std::string png = png_row(PNG_COLOR_TYPE_GRAY, 16, ramp);
  std::vector<double> whole;
  whole.reserve(ramp.size());
  for (const int level : ramp) whole.push_back(level / 65535.0);
  check_near(input_from(png, row_of(4096)), whole);
  const std::vector<float> resized = input_from(png, row_of(2048));
  CHECK(std::set(resized.begin(), resized.end()).size() == 2048);
  check_near(
      input_from(png_row(PNG_COLOR_TYPE_RGB, 16, {65535, 65535, 65535, 300, 300, 300}), row_of(2)),
      {1, 300 / 65535.0});
  const ImageTransform bicubic{.height = 7, .width = 9, .interpolation = Interpolation::bicubic};
  CHECK(relative_error(input_from(fixture_bytes("interlaced16.png"), bicubic),
                       input_from(fixture_bytes("rgb.png"), bicubic)) < 0.005);
}

TEST_CASE("the transform of a model of version 0.1 ignores alpha and rounds to bytes") {
  const ImageTransform stored = ImageTransform::parse(
      "channels=1 height=1 width=3 resize=none resize_to=0 interpolation=bilinear mean=0 "
      "deviation=1");
  CHECK(input_from(png_row(PNG_COLOR_TYPE_GA, 16, {128, 0, 129, 9, 4095, 65535}), stored) ==
        std::vector<float>{0, 1.0F / 255, 16.0F / 255});
}

TEST_CASE("a CMYK JPEG needs no marker of Adobe's") {
  std::string jpeg = fixture_bytes("cmyk.jpg");
  CHECK(relative_error(read(jpeg.erase(jpeg.find("\xFF\xEE"), 16)), scene()) < 0.01);
}

TEST_CASE("a JPEG whose scan ends a little early is read") {
  const auto shortened = [](const char* name, std::size_t bytes) {
    std::string jpeg = fixture_bytes(name);
    return jpeg.erase(jpeg.size() - 2 - bytes, bytes);
  };
  for (const char* name : {"rgb.jpg", "progressive.jpg"}) {
    const Tensor<std::uint8_t> image = read(shortened(name, 10));
    const Tensor<std::uint8_t> whole = io::read_image(fixture(name));
    CHECK(Tensor<std::uint8_t>(image.view().slice(1, {0, 8}).slice(2, {0, 8})) ==
          Tensor<std::uint8_t>(whole.view().slice(1, {0, 8}).slice(2, {0, 8})));
  }
  // Most of this one would be grey.
  std::string tall = fixture_bytes("rgb.jpg");
  check_refuses(tall.replace(tall.find("\xFF\xC0") + 5, 2, "\x03\x01"), "premature end");
}

TEST_CASE("a PNG that is too wide is told the limit") {
  check_refuses(png_row(PNG_COLOR_TYPE_GRAY, 8, std::vector<int>(1'000'001)),
                "1000001 by 1 pixels; the limit is 1000000 along a side");
}

TEST_CASE("a photo's identity follows its content, and not its folder") {
  const TemporaryFolder here;
  const TemporaryFolder there;
  write_pets(here);
  write_pets(there);
  const io::ImageFolder first(here.path());
  const io::ImageFolder second(there.path() / "");
  CHECK(first.identity(2).starts_with("dog/more/c.jpeg "));
  CHECK(first.identity(2) == second.identity(2));
  const auto alone = [](const io::ImageFolder& data) {
    return io::ImageFiles({data.path(2)}, small).identity(0);
  };
  CHECK(alone(first) == alone(second));
  std::string edited = fixture_bytes("grey.jpg");
  edited[edited.size() - 9] ^= 1;
  there.write("dog/more/c.jpeg", edited);
  CHECK(first.identity(2) != second.identity(2));
  CHECK(alone(first) != alone(second));
}

TEST_CASE("class folders as people have them") {
  const TemporaryFolder folder;
  write_pets(folder);
  for (const char* stray : {"README.txt", "cat/Thumbs.db", "cat/._a.png", "notes/todo.txt",
                            ".ipynb_checkpoints/a.png", "__MACOSX/cat/a.png"}) {
    folder.write(stray, "junk");
  }
  std::filesystem::create_directory_symlink("..", folder.path() / "dog/more/loop");
  const io::ImageFolder data(folder.path(), {.transform = small});
  static_assert(DatasetOf<io::ImageFolder, float, Index> && Subset<io::ImageFolder>::reads_slowly);
  CHECK(data.class_names() == Names{"cat", "dog"});
  CHECK(labels_of(data) == Labels{0, 1, 1});
  CHECK(data.ignored().size() == 3);
  CHECK(data.input_shape() == Shape{3, 8, 8});
  CHECK(input_of(data, 0) == input_of(data, 1));
  CHECK(input_of(data, 2) == input_of(io::ImageFiles({data.path(2)}, small), 0));
  CHECK(input_of(data, 0, Random(1)) == input_of(data, 0));

  const io::ImageFolder augmented(
      folder.path(), {.transform = small, .augmentation = {.flip = true, .resized_crop = true}});
  CHECK(input_of(augmented, 0) == input_of(data, 0));
  CHECK(input_of(augmented, 0, Random(1)) == input_of(augmented, 1, Random(1)));
  CHECK(input_of(augmented, 0, Random(1)) != input_of(augmented, 0, Random(2)));
  CHECK(labels_of(io::ImageFolder(folder.path(), {.class_names = {"dog", "emu", "cat"}})) ==
        Labels{2, 0, 0});
}

TEST_CASE("a folder that would give wrong classes is refused") {
  const TemporaryFolder folder;
  const auto refuses = [&](std::string_view cause, const Names& names = {}) {
    check_throws<FileError>([&] { io::ImageFolder(folder.path(), {.class_names = names}); },
                            {folder.path().native(), cause});
  };
  folder.write("a.jpg", "");
  refuses("no class folders");
  write_pets(folder);
  refuses("dog: is not among", {"cat"});
  folder.write("train/cat/a.jpg", "");
  refuses("parts of a dataset");
  folder.write("emu/a.HEIC", "");
  refuses("a.HEIC");
}

TEST_CASE("class folders with one name in two Unicode forms are refused") {
  const TemporaryFolder folder;
  folder.write("cafe\u0301/a.png", "");
  folder.write("cafe/a.png", "");
  CHECK(io::ImageFolder(folder.path()).size() == 2);
  if (std::filesystem::exists(folder.path() / "caf\u00E9")) return;  // macOS makes them one.
  folder.write("caf\u00E9/a.png", "");
  check_throws<FileError>([&] { io::ImageFolder{folder.path()}; }, {"two Unicode forms"});
}

TEST_CASE("corrupt photos are errors, or are skipped alike by any number of workers") {
  const TemporaryFolder folder;
  write_pets(folder);
  const std::string jpeg = fixture_bytes("rgb.jpg");
  for (int i = 100; i < 300; ++i) {
    folder.write(detail::text("cat/", i, ".jpg"),
                 jpeg.substr(0, jpeg.size() - (i % 50 == 0 ? 40 : 0)));
  }
  check_throws<FileError>([&] { input_of(io::ImageFolder(folder.path()), 0); },
                          {"cat/100.jpg", "ends early"});
  const io::ImageFolder alone(folder.path(), {.skip_corrupt = true, .threads = 3});
  CHECK(alone.size() == 199);
  REQUIRE(alone.skipped().size() == 4);
  CHECK(alone.skipped()[3].path.filename() == "250.jpg");
  CHECK(alone.skipped()[3].message.ends_with("ends early"));
  CHECK(alone.path(0).filename() == "101.jpg");
  CHECK(alone.label(197) == 1);
  launch({.workers = 3}, [&](Group& world) {
    const io::ImageFolder data(world, folder.path(), {.skip_corrupt = true});
    CHECK(labels_of(data) == labels_of(alone));
    CHECK(data.skipped().back().message == alone.skipped().back().message);
  });

  const TemporaryFolder other;
  other.write("cat/a.png", "junk");
  check_throws<FileError>([&] { io::ImageFolder(other.path(), {.skip_corrupt = true}); },
                          {"none of its 1 photos", "a.png"});
  const auto open_different_folders = [&](Group& world) {
    const io::ImageFolder data(world, world.rank() == 0 ? folder.path() : other.path());
  };
  check_throws<FileError>([&] { launch({.workers = 2}, open_different_folders); }, {"rank 1"});
}
