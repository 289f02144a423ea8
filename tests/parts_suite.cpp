// What needs no trainer.

// NOLINTBEGIN(bugprone-suspicious-include)
#include "comm/failure_test.cpp"
#include "comm/group_test.cpp"
#include "comm/policies_test.cpp"
#include "core/core_test.cpp"
#include "core/printable_test.cpp"
#include "data/data_test.cpp"
#include "data/table_test.cpp"
#include "data/transforms_test.cpp"
#include "io/arrays_test.cpp"
#include "io/csv_names_test.cpp"
#include "io/csv_test.cpp"
#include "io/mnist_test.cpp"
#include "optim/sgd_test.cpp"
#include "tensor/tensor_test.cpp"
// NOLINTEND(bugprone-suspicious-include)
