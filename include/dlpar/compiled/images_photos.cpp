// Photos in JPEG and PNG files, and folders of them.

#include <dlpar/io/datasets/image_folder_impl.hpp>
#include <dlpar/io/formats/image/read_image_impl.hpp>

namespace dlpar::detail {

template void read_photo(const std::filesystem::path&, const ImageTransform&, std::span<float>,
                         const Augmentation&, Random);
template void read_photo(const std::filesystem::path&, const ImageTransform&, std::span<double>,
                         const Augmentation&, Random);
template void read_photo(const std::filesystem::path&, const ImageTransform&,
                         std::span<long double>, const Augmentation&, Random);

}  // namespace dlpar::detail
