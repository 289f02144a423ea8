// Classes and columns are matched by name, by a trainer and by what it saves.

#include "io/small_run.hpp"

namespace test_of_io_names {

using namespace dlpar;
using namespace dlpar::test;
using namespace dlpar::test::small_run;

constexpr auto classifier = Sequential{Input{1}, Linear{3}};
constexpr auto regressor = Sequential{Input{2}, Linear{1}};
constexpr const char* animals = "x,kind\n-2,ant\n-2.1,ant\n0,bee\n0.1,bee\n2,cow\n2.1,cow\n";
constexpr const char* sums = "a,b,y\n1,0,1\n0,1,10\n2,1,12\n1,3,31\n";

Exact make_classifier(Group& world) {
  return make_trainer<Hybrid<>, Cpu<double>>(world, classifier, SoftmaxCrossEntropy{},
                                             AdamW{.lr = 0.3});
}

Trainer<Cpu<double>, double> make_regressor(Group& world) {
  return make_trainer<DataParallel<>, Cpu<double>>(world, regressor, MeanSquaredError{},
                                                   Sgd{.lr = 0.1, .momentum = 0.5});
}

TEST_CASE("a test set that lacks a class is judged by the names of its classes") {
  const TemporaryFolder folder;
  const auto read = [&](const char* rows) {
    return io::read_csv_classification<double>(folder.write("table.csv", rows));
  };
  const auto train = read(animals);
  const auto test = read("x,kind\n0,bee\n2,cow\n");
  const auto strangers = read("x,kind\n0,bee\n2,dog\n");
  launch({.workers = 2}, [&](Group& world) {
    Exact trainer = make_classifier(world);
    trainer.fit(train, {.epochs = 60});
    CHECK(trainer.evaluate(test).accuracy() == 1);
    CHECK(trainer.evaluate(Subset(test, {1})).accuracy() == 1);
    CHECK(trainer.evaluate(test.slice({0, 1})).accuracy() == 1);
    CHECK(trainer.evaluate(Subset(strangers, {0})).accuracy() == 1);
    check_throws<Error>([&] { trainer.evaluate(strangers); }, {"sample 1", "\"dog\""});
    check_throws<Error>([&] { trainer.fit(strangers, {}); }, {"\"dog\""});
    CHECK(trainer.step(test, 0).accuracy() == 1);

    io::save_weights(trainer, folder.path() / "weights");
    io::save_checkpoint(trainer, folder.path() / "run");
    Exact from_weights = make_classifier(world);
    io::load_weights(from_weights, folder.path() / "weights");
    CHECK(from_weights.evaluate(test).accuracy() == 1);
    Exact from_checkpoint = make_classifier(world);
    io::load_checkpoint(from_checkpoint, folder.path() / "run");
    CHECK(from_checkpoint.evaluate(test).accuracy() == 1);

    // Loaded weights may be the start of another task.
    from_weights.fit(strangers, {.epochs = 60});
    CHECK(from_weights.evaluate(strangers).accuracy() == 1);
    check_throws<Error>([&] { from_weights.evaluate(test); }, {"\"cow\""});
  });
  CHECK(io::read_model_info(folder.path() / "weights").class_names == train.class_names());
}

TEST_CASE("a checkpoint refuses a renamed class, and a model classes in another order") {
  const TemporaryFolder folder;
  on_one_worker([&](Group& world) {
    const auto run = [&](const char* rows) {
      Exact trainer = make_classifier(world);
      trainer.fit(io::read_csv_classification<double>(folder.write("table.csv", rows)),
                  {.checkpoints = io::checkpoints(trainer, folder.path() / "run")});
      return trainer;
    };
    const Exact trainer = run("x,kind\n1,ant\n2,bee\n3,cow\n");
    check_throws<Error>([&] { run("x,kind\n1,ant\n2,bug\n3,cow\n"); },
                        {R"(class 1 was "bee", and is now "bug")"});
    const Path model = folder.path() / "model";
    check_throws<FileError>([&] { io::save_model(trainer, model, {{"bee", "ant", "cow"}}); },
                            {R"("bee" was learnt as output 1, not 0)"});
    io::save_model(trainer, model, {{"Ameise", "Biene", "Kuh"}});
    CHECK(io::read_model_info(model).class_names[2] == "Kuh");
  });
}

TEST_CASE("columns in another order give the same answers, and other columns are refused") {
  const TemporaryFolder folder;
  const auto read = [&](const char* rows, const char* target = "y") {
    return io::read_csv_regression<double>(folder.write("table.csv", rows), {.targets = {target}});
  };
  const auto train = read(sums);
  const auto shuffled = read("y,b,a\n21,2,1\n3,0,3\n");
  const auto renamed = read("y,b,c\n21,2,1\n3,0,3\n");
  const auto other_target = read(sums, "a");
  launch({.workers = 2}, [&](Group& world) {
    auto trainer = make_regressor(world);
    const auto options = [&](auto& owner) {
      return FitOptions{.epochs = 300,
                        .checkpoints = io::checkpoints(owner, folder.path() / "run", 300)};
    };
    trainer.fit(train, options(trainer));
    CHECK(trainer.evaluate(shuffled).loss() < 1e-6);
    CHECK(trainer.predict(shuffled)(0, 0) == doctest::Approx(21));
    check_throws<Error>([&] { trainer.evaluate(renamed); }, {"\"a\""});
    io::save_weights(trainer, folder.path() / "model");

    auto again = make_regressor(world);
    check_throws<Error>([&] { again.fit(other_target, options(again)); },
                        {R"(target column 0 was "y", and is now "a")"});
  });
  const auto model = io::load_model<Cpu<double>>(regressor, folder.path() / "model");
  const Path fresh = folder.write("new.csv", "b,a\n2,1\n");
  CHECK(model.predict(io::read_csv_features<double>(fresh))(0, 0) == doctest::Approx(21));
  check_throws<Error>([&] { model.predict(renamed); }, {"\"a\""});
}

TEST_CASE("a regression has no accuracy") {
  const TemporaryFolder folder;
  const auto train = io::read_csv_regression<double>(folder.write("table.csv", sums));
  on_one_worker([&](Group& world) {
    auto trainer = make_regressor(world);
    CHECK(std::isnan(trainer.fit(train, {}).this_epoch.accuracy()));
    CHECK(std::isnan(trainer.evaluate(train).top_k_accuracy()));
  });
}

TEST_CASE("a trainer learns other classes once it has forgotten its own") {
  const TemporaryFolder folder;
  const auto first = io::read_csv_classification<double>(folder.write("a.csv", animals));
  const auto second =
      io::read_csv_classification<double>(folder.write("b.csv", "x,kind\n0,elm\n1,oak\n"));
  on_one_worker([&](Group& world) {
    Exact trainer = make_classifier(world);
    trainer.step(first);
    CHECK(trainer.class_names() == first.class_names());
    check_throws<Error>([&] { trainer.step(second); }, {"forget_names"});
    trainer.forget_names();
    trainer.step(second);
    CHECK(trainer.class_names() == second.class_names());
  });
}

TEST_CASE("later tables are standardised as the training rows were, also after a resume") {
  const TemporaryFolder folder;
  const Table train = io::read_table(folder.write("a.csv", sums), {.targets = {"y"}});
  const Table more = io::read_table(folder.write("b.csv", "b,a,y\n2,1,21\n0,2,2\n1,1,11\n3,0,30\n"),
                                    {.targets = {"y"}});
  const Path twice = folder.write("c.csv", "a,b,y\n1,0,2\n0,1,20\n2,1,24\n1,3,62\n");
  const auto on_its_own = [](const Table& rows) {
    return TableTransform::for_regression(rows).regression(rows);
  };
  launch({.workers = 2}, [&](Group& world) {
    const auto run = [&](const Table& rows, Index epochs) {
      auto trainer = make_regressor(world);
      trainer.fit(on_its_own(rows),
                  {.epochs = epochs,
                   .checkpoints = io::checkpoints(trainer, folder.path() / "run", 300),
                   .allow_other_data = true});
      return trainer;
    };
    CHECK(run(train, 200).evaluate(on_its_own(more)).loss() < 1e-9);
    // Standardised, these rows are the same as before.
    const Table doubled = io::read_table(twice, {.targets = {"y"}});
    check_throws<Error>([&] { run(doubled, 200); }, {"scales of the columns differ"});
    auto resumed = run(more, 201);
    CHECK(resumed.predict(more)(0, 0) == doctest::Approx(21));
    check_throws<Error>([&] { resumed.predict(Tensor<double>({1, 2})); }, {"bare numbers"});
    io::save_model(resumed, folder.path() / "model");
  });
  const auto model = io::load_model<Cpu<double>>(regressor, folder.path() / "model");
  CHECK(model.info().table_transform == TableTransform::for_regression(train));
  CHECK(model.predict(more)(3, 0) == doctest::Approx(30));
}

}  // namespace test_of_io_names
