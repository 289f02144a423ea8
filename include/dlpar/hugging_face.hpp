// Published transformers, from and to the folders of Hugging Face. Link dlpar::io.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/io/hugging_face/hugging_face_model.hpp>
#include <dlpar/io/hugging_face/timm.hpp>
#include <dlpar/sequences.hpp>
// IWYU pragma: end_exports
