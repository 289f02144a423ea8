// For check_transformers.py: a Hugging Face model's logits and, given labels, its losses in ten
// steps of AdamW on two workers that split it.

#include <iostream>

#include <dlpar/hugging_face.hpp>
#include <dlpar/io.hpp>

#include "command_line.hpp"

using namespace dlpar;

namespace {

void fine_tune(const io::HuggingFaceModel& source, const Tensor<float>& images,
               const Tensor<Index>& labels) {
  launch({.workers = 2}, [&](Group& world) {
    auto trainer = make_trainer<ModelParallel<>, Cpu<float>>(
        world, source.image_classifier(), SoftmaxCrossEntropy{}, AdamW{.lr = 1e-5});
    io::load_weights(trainer, source);
    std::vector<double> losses(10);
    for (double& loss : losses) loss = trainer.step(Batch{images, labels}).loss();
    if (world.rank() == 0) print_json({{"last_losses", losses}});
  });
}

}  // namespace

int main(int argc, char** argv) {
  std::string folder;
  std::string path;
  std::string labels;
  CommandLine command_line("Writes a Hugging Face model's logits as bare floats.");
  command_line.path("folder", folder, "Of the model");
  command_line.path("inputs", path, "A NumPy file of tokens or images");
  command_line.path("--labels", labels, "For images: print the losses of ten steps instead");
  return command_line.run(argc, argv, [&] {
    const io::HuggingFaceModel source(folder);
    const auto inputs = io::read_npy<float>(path);
    const auto net = source.takes_images() ? source.image_classifier()
                                           : source.language_model(inputs.shape()[1]);
    if (!labels.empty()) return fine_tune(source, inputs, io::read_npy<Index>(labels));
    const auto model = io::load_model<Cpu<float>>(net, source, {.threads = available_cores()});
    const Tensor<float> logits = model.predict(inputs);
    std::cout.write(reinterpret_cast<const char*>(logits.data()),
                    logits.size() * Index{sizeof(float)});
  });
}
