// NPY and NPZ files.

#include <dlpar/io/datasets/npy_dataset_impl.hpp>
#include <dlpar/io/formats/npy_impl.hpp>
#include <dlpar/io/formats/npy_values_impl.hpp>
