// The `Nccl` policy. Link dlpar::nccl.
#pragma once

#include <dlpar/comm/nccl/nccl.hpp>  // IWYU pragma: export
