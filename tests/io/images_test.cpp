#include <dlpar/comm/launch.hpp>
#include <dlpar/images.hpp>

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

}  // namespace

TEST_CASE("photos of every kind show the same scene") {
  const Tensor<std::uint8_t> colour = scene();
  const Tensor<std::uint8_t> grey = detail::to_grey(colour.view());
  for (const char* name : {"rgb.png", "rgba.png", "palette.png", "interlaced16.png"}) {
    CHECK_MESSAGE(io::read_image(fixture(name)) == colour, std::string(name));
  }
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
