#include <dlpar/graph/graph_impl.hpp>
#include <dlpar/runtime/parameters_impl.hpp>
#include <dlpar/serve/generate_impl.hpp>
#include <dlpar/serve/model_core_impl.hpp>
#include <dlpar/train/trainer_core_impl.hpp>
