// MNIST, CIFAR and tables in text files.

#include <dlpar/io/datasets/cifar_impl.hpp>
#include <dlpar/io/datasets/csv_impl.hpp>
#include <dlpar/io/datasets/mnist_impl.hpp>
