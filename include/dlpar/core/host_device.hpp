#pragma once

/// Marks the call operator of a function object that a back end may run on a GPU. nvcc cannot
/// launch a plain lambda, so code that is to run on every back end uses named types with this.
#ifdef __CUDACC__
#define DLPAR_HOST_DEVICE __host__ __device__
#else
#define DLPAR_HOST_DEVICE
#endif
