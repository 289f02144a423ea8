#include <dlpar/data/batch.hpp>
// Tables and their transforms, and the transforms of images.

#include <dlpar/data/table/column_impl.hpp>
#include <dlpar/data/table_impl.hpp>
#include <dlpar/data/table_transform_impl.hpp>
#include <dlpar/data/transforms/image_transform_impl.hpp>
#include <dlpar/data/transforms/preprocess_impl.hpp>

namespace dlpar {

template void TableInputs::read_input(Index, std::span<float>) const;
template void TableInputs::read_input(Index, std::span<double>) const;
template void TableInputs::read_input(Index, std::span<long double>) const;
template void TableRegression::read_target(Index, std::span<float>) const;
template void TableRegression::read_target(Index, std::span<double>) const;
template void TableRegression::read_target(Index, std::span<long double>) const;
template void preprocess(const ImageView&, const ImageTransform&, std::span<float>,
                         const Augmentation&, Random);
template void preprocess(const ImageView&, const ImageTransform&, std::span<double>,
                         const Augmentation&, Random);
template void preprocess(const ImageView&, const ImageTransform&, std::span<long double>,
                         const Augmentation&, Random);

}  // namespace dlpar

namespace dlpar::detail {

template void divide_into(TensorView<const std::uint8_t>, double, float*);
template void divide_into(TensorView<const std::uint8_t>, double, double*);

}  // namespace dlpar::detail
