#include <dlpar/io/formats/image/read_image.hpp>

int main(int argc, char** argv) {
  using dlpar::io::read_image;
  return argc == 3 && read_image(argv[1]).shape() == read_image(argv[2]).shape() ? 0 : 1;
}
