// Where cuDNN is found, linking dlpar::cuda compiles this file into the program.

#include <dlpar/backend/cuda/cudnn.hpp>
