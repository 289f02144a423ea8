// Files that earlier code has written. They must never be made again.

#include "io/stored_runs.hpp"

namespace test_of_io_versions {

using namespace dlpar;
using namespace dlpar::test;
using namespace dlpar::test::stored_runs;
namespace fs = std::filesystem;

// `warm_run` after 5 steps. Version 0.1 counted the warm-up's epochs for the decay, and took the
// last two samples as a batch.
TEST_CASE("a checkpoint of version 1 goes on, though a new run would have other steps and rates") {
  const TemporaryFolder folder;
  fs::copy_file(DLPAR_FIXTURES "/checkpoint_v1_warm_up.safetensors", folder.path() / "old");
  on_one_worker([&](Group& world) {
    const auto run = [&](const char* name) {
      auto trainer = warm_trainer(world);
      FitOptions options = warm_run();
      options.checkpoints = io::checkpoints(trainer, folder.path() / name);
      return trainer.fit(small_run::samples(), options);
    };
    CHECK(run("new").steps == 6);
    for (int again = 0; again < 2; ++again) {
      const Progress end = run("old");
      CHECK(end.resumed);
      CHECK(end.step == 12);
      CHECK(end.samples == 6 * 18);
    }
  });
}

// `table_run` after 3 steps, and its model after all.
TEST_CASE("a checkpoint and a model of version 2 open, and the run goes on") {
  const TemporaryFolder folder;
  fs::copy_file(DLPAR_FIXTURES "/checkpoint_v2.safetensors", folder.path() / "old");
  const Table rows = houses(folder);
  const auto model = io::load_model<Cpu<double>>(table_net, DLPAR_FIXTURES "/model_v2.safetensors");
  CHECK(model.info().table_transform->target_names()[0] == "price");
  launch({.workers = 2}, [&](Group& world) {
    const Tensor<double> unbroken = table_run(world, rows, folder.path() / "new").predict(rows);
    CHECK(relative_error(table_run(world, rows, folder.path() / "old").predict(rows), unbroken) <
          1e-10);
    CHECK(relative_error(model.predict(rows), unbroken) < 1e-10);
  });
}

}  // namespace test_of_io_versions
