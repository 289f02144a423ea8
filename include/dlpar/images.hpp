// Photos in JPEG and PNG files. Link dlpar::images, which adds libjpeg and libpng.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/data/subset.hpp>
#include <dlpar/io/datasets/image_files.hpp>
#include <dlpar/io/datasets/image_folder.hpp>
#include <dlpar/io/formats/image/read_image.hpp>
#include <dlpar/io/formats/image/write_image.hpp>
// IWYU pragma: end_exports
