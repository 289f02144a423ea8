// Nothing is overwritten by something worse, and little work is lost.

#include <chrono>

#include <nlohmann/json.hpp>

#include "io/small_run.hpp"

namespace test_of_io_overwriting {

using namespace dlpar;
using namespace dlpar::test;
using namespace dlpar::test::small_run;

TEST_CASE("weights that are not finite replace no file") {
  const TemporaryFolder folder;
  const Path path = folder.path() / "good";
  launch({.workers = 2}, [&](Group& world) {
    Exact trainer = make(world, Hybrid<>{});
    io::save_weights(trainer, path);
    const std::string good = folder.read("good");
    trainer.parameters().set("1.running_var", Tensor<double>({3}, {1, INFINITY, 1}));
    check_throws<DivergenceError>([&] { io::save_weights(trainer, path); }, {"1.running_var"});
    check_throws<DivergenceError>([&] { io::save_model(trainer, path, {}); }, {"left as it was"});
    CHECK(folder.read("good") == good);
  });
}

TEST_CASE("a checkpoint is replaced neither by a second run nor by weights") {
  const TemporaryFolder folder;
  const Path path = folder.path() / "run";
  on_one_worker([&](Group& world) {
    Exact first = make(world);
    Exact second = make(world);
    const auto options = [&](Exact& trainer) {
      return FitOptions{.epochs = 2, .checkpoints = io::checkpoints(trainer, path)};
    };
    const OnStep intrude{[&](const Progress&) {
      check_throws<FileError>([&] { second.fit(samples(), options(second)); },
                              {"another run is using"});
      check_throws<FileError>([&] { io::save_checkpoint(second, path); }, {"another run is using"});
      io::save_checkpoint(first, path);
    }};
    first.fit(samples(), options(first), intrude);
    check_throws<FileError>([&] { io::save_weights(first, path); }, {"is a checkpoint"});
    check_throws<FileError>([&] { io::save_model(first, path, {}); }, {"is a checkpoint"});
    CHECK(second.fit(samples(), options(second)).step == 2);
    CHECK(all_weights(second) == all_weights(first));
  });
}

/// The same tensors under a header that is written otherwise, as Python's safetensors does.
std::string saved_again(const std::string& bytes, bool keeps_metadata) {
  std::uint64_t length = 0;
  bytes.copy(reinterpret_cast<char*>(&length), sizeof length);
  nlohmann::json header = nlohmann::json::parse(bytes.substr(8, length));
  if (!keeps_metadata) header.erase("__metadata__");
  const std::string words = header.dump();
  const std::uint64_t new_length = words.size();
  return std::string(reinterpret_cast<const char*>(&new_length), 8) + words +
         bytes.substr(8 + length);
}

TEST_CASE("a checkpoint that another program has saved again loads as weights") {
  const TemporaryFolder folder;
  on_one_worker([&](Group& world) {
    Exact trained = make(world);
    trained.fit(samples(), {});
    io::save_checkpoint(trained, folder.path() / "run");
    for (const bool keeps_metadata : {false, true}) {
      Exact fresh = make(world);
      io::load_weights(fresh,
                       folder.write("again", saved_again(folder.read("run"), keeps_metadata)));
      CHECK(all_weights(fresh) == all_weights(trained));
    }
    std::string damaged = folder.read("run");
    damaged[damaged.size() - 100] ^= 1;
    check_throws<FileError>([&] { io::load_weights(trained, folder.write("bad", damaged)); },
                            {"damaged"});
  });
}

TEST_CASE("property: a model with a changed weight or name is refused, but one saved again loads") {
  const TemporaryFolder folder;
  on_one_worker([&](Group& world) {
    io::save_model(make(world), folder.path() / "model", {{"ant", "bee", "cow", "dog"}});
  });
  const std::string good = folder.read("model");
  launch({.workers = 3}, [&](Group& world) {
    Exact trainer = make(world, ModelParallel<>{});
    for (Index seed = 0; seed < 20; ++seed) {
      std::string bad = good;
      bad[seed == 0 ? good.find("cow") : good.size() - Draw(seed).between(1, 1000)] ^= 1;
      if (world.rank() == 0) folder.write(detail::text(seed), bad);
      world.barrier();
      check_throws<FileError>(
          [&] { io::load_weights(trainer, folder.path() / detail::text(seed)); }, {"damaged"});
    }
  });
  const Path again = folder.write("again", saved_again(good, true));
  CHECK(io::load_model<Cpu<double>>(net, again).info().class_names[2] == "cow");
}

TEST_CASE("a checkpoint is saved when its period has passed on any worker") {
  const TemporaryFolder folder;
  const DataParallel asynchronous{AsynchronousServer({.servers = 1})};
  int number = 0;
  for (const AnyPlan& plan : {AnyPlan(Hybrid<>{}), AnyPlan(asynchronous)}) {
    const Path path = folder.path() / detail::text(++number);
    launch({.workers = 2}, [&](Group& world) {
      Exact trainer = make(world, plan, {.parameters = {.frozen = {"1"}}});
      const std::chrono::duration<double> period(world.rank() == 1 ? 1e-9 : 1e9);
      const OnStep look{[&](const Progress& now) {
        if (now.step == 1) return;
        CHECK(io::Safetensors(path).metadata().at("dlpar.steps") == detail::text(now.step - 1));
      }};
      trainer.fit(samples(), {.batch = 3, .checkpoints = io::checkpoints(trainer, path, 0, period)},
                  look);
    });
  }
}

}  // namespace test_of_io_overwriting
