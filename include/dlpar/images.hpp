// Photos in JPEG and PNG files. Link dlpar::images, which adds libjpeg and libpng.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/data/subset.hpp>
#include <dlpar/io/image/image_files.hpp>
#include <dlpar/io/image/image_folder.hpp>
#include <dlpar/io/image/read_image.hpp>
// IWYU pragma: end_exports
