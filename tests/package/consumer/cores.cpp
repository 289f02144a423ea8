#include <dlpar/core/cores.hpp>

int main() { return dlpar::available_cores() >= 1 ? 0 : 1; }
