#include <dlpar/io/checkpoint/checkpoint_impl.hpp>
#include <dlpar/io/checkpoint/model_impl.hpp>
#include <dlpar/io/checkpoint/weights_impl.hpp>
#include <dlpar/io/logs/trace_impl.hpp>
#include <dlpar/tune/files/trainer_trial_impl.hpp>
