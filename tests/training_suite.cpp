// Layers and plans.

// NOLINTBEGIN(bugprone-suspicious-include)
#include "data/layout_test.cpp"
#include "nn/batch_norm_test.cpp"
#include "nn/initialisation_test.cpp"
#include "nn/layers_test.cpp"
#include "nn/pytorch_test.cpp"
#include "nn/sums_test.cpp"
#include "optim/schedules_test.cpp"
#include "train/agreement_test.cpp"
#include "train/blocks_test.cpp"
#include "train/clipping_test.cpp"
#include "train/exchanges_test.cpp"
#include "train/one_weird_trick_test.cpp"
#include "train/plans_test.cpp"
#include "train/trainer_test.cpp"
// NOLINTEND(bugprone-suspicious-include)
