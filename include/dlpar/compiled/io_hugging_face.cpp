#include <dlpar/compiled/sequence_instances.hpp>
#include <dlpar/io/hugging_face/hugging_face_model_impl.hpp>
#include <dlpar/io/hugging_face/timm_impl.hpp>
