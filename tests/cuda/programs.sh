#!/usr/bin/env bash
# What nvcc has built starts, and says so if it sees no device. Usage: programs.sh BUILD_FOLDER

# shellcheck source=tests/programs/support.sh
source "$(dirname "$0")/../programs/support.sh"
export CUDA_VISIBLE_DEVICES=

make_split data t10k 3
refuses "there is no CUDA device" "$1/examples/fashion_mnist" --device cuda --data data --epochs 0
refuses "there is no CUDA device" "$1/benchmarks/train_step" --device cuda
refuses "there is no CUDA device" "$1/examples/gpu_tour"
