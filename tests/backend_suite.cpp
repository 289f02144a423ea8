// The CPU back end.

// NOLINTBEGIN(bugprone-suspicious-include)
#include "backend/cpu/convolution_test.cpp"
#include "backend/cpu/cpu_test.cpp"
#include "backend/cpu/products_test.cpp"
// NOLINTEND(bugprone-suspicious-include)
