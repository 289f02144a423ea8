#include <sstream>

#include <dlpar/io/checkpoint/checkpoint_metadata.hpp>
#include <dlpar/io/logs/event_records.hpp>

#include "io/small_run.hpp"

namespace test_of_io_logs {

using namespace dlpar;
using namespace dlpar::test;
using namespace dlpar::test::small_run;

TEST_CASE("two fits, each with its checkpoint, share a log through a crash") {
  const TemporaryFolder folder;
  const auto train = [&](Index crash) {
    launch({.workers = 1}, [&](Group& world) {
      Exact trainer = make(world);
      io::CsvLog log(folder.path() / "log", 1);
      for (const char* phase : {"warm-up", "main"}) {
        trainer.fit(samples(),
                    {2, 9, true, ConstantRate{}, io::checkpoints(trainer, folder.path() / phase)},
                    log, OnStep{[&](const Progress& now) {
                      if (now.earlier_steps + now.step == crash) throw Error("crash");
                    }});
      }
    });
  };
  check_throws<Error>([&] { train(7); }, {"crash"});
  train(-1);
  std::string steps;
  std::istringstream lines(folder.read("log"));
  for (std::string line; std::getline(lines, line);)
    steps += line.find("step/loss") != std::string::npos ? line.substr(0, 1) : "";
  CHECK(steps == "12345678");
}

TEST_CASE("an epoch's speed is of that epoch alone") {
  const TemporaryFolder folder;
  io::CsvLog log(folder.path() / "log");
  log.on_start({});
  log.on_epoch({.step = 1, .samples = 12, .seconds = 6});
  log.on_epoch({.step = 2, .samples = 24, .seconds = 10});
  CHECK(folder.read("log").ends_with("2,\"epoch/samples_per_second\",3\n"));
}

TEST_CASE("a log that a spreadsheet has saved goes on") {
  const TemporaryFolder folder;
  const auto resumed = [&](const std::string& old) {
    io::CsvLog log(folder.write("log", old));
    log.on_start({.step = 1, .resumed = true});
    log.add({.step = 2}, "a", 3);
    return folder.read("log");
  };
  const std::string kept = "\xEF\xBB\xBFstep,name,value\r\n1,a,0.5\r\n\r\n";
  CHECK(resumed(kept + "2,a,0.25\r\n") == kept + "2,\"a\",3\n");
  CHECK(folder.read("log.replaced") == "2,a,0.25\r\n");
  const std::string head = "step,name,value\n";
  CHECK(resumed(head + "1,a,4\n2,a,5\n1,b,6\n") == head + "1,a,4\n1,b,6\n2,\"a\",3\n");
  CHECK(resumed(head + "1,a,4") == head + "1,a,4\n2,\"a\",3\n");
  CHECK(resumed(head + "1,a,4\n1,\"st") == head + "1,a,4\n2,\"a\",3\n");
  const std::string quoted = "\"step\",\"name\",\"value\"\n\"1\",\"a\",\"4\"\n,,\n";
  CHECK(resumed(quoted) == quoted + "2,\"a\",3\n");
  check_throws<FileError>([&] { resumed(head + "total,a,4\n"); }, {"line 2"});
  CHECK(folder.read("log") == head + "total,a,4\n");
}

/// Runs of six steps that share a CSV log and TensorBoard's.
struct SharedLogs {
  TemporaryFolder folder;

  /// It saves after every two steps, and is killed after the step `crash`.
  void fit(const std::string& checkpoint, std::uint64_t seed, Index crash = -1) const {
    const auto train = [&](Group& world) {
      Exact trainer = make(world, DataParallel<>{}, {.seed = seed});
      trainer.fit(
          samples(),
          {3, 9, true, ConstantRate{}, io::checkpoints(trainer, folder.path() / checkpoint)},
          io::CsvLog(folder.path() / "log", 1), io::TensorBoardLog(folder.path() / "board"),
          OnStep{[&](const Progress& now) {
            if (now.step == crash) throw Error("crash");
          }});
    };
    if (crash < 0) return launch({.workers = 1}, train);
    check_throws<Error>([&] { launch({.workers = 1}, train); }, {"crash"});
  }

  /// The steps that have a loss, and in brackets where a run's rows begin.
  std::string steps() const {
    std::string found;
    std::istringstream lines(folder.read("log"));
    for (std::string line; std::getline(lines, line);) {
      if (line.find("step/loss") != std::string::npos) found += line[0];
      if (line.find("log/run") != std::string::npos) found += {'[', line.back(), ']'};
    }
    return found;
  }

  Index event_files(const std::string& run) const {
    std::error_code none;
    return std::ranges::count_if(
        std::filesystem::directory_iterator(folder.path() / "board" / run, none),
        [](const auto& entry) { return entry.is_regular_file(); });
  }
};

TEST_CASE("a new run with an old log's name keeps the old rows") {
  const SharedLogs logs;
  logs.fit("a", 1);
  const std::string old = logs.folder.read("log");
  logs.fit("b", 1);
  CHECK(logs.folder.read("log").starts_with(old));
  CHECK(logs.steps() == "123456[2]123456");
  CHECK(logs.event_files("") == 1);
  CHECK(logs.event_files("run-2") == 1);
}

TEST_CASE("a resumed run finds its own rows, and leaves those of other runs") {
  const SharedLogs logs;
  logs.fit("a", 1, 3);
  SUBCASE("its loss tells them apart") {
    logs.fit("b", 2, 5);
    logs.fit("a", 1);
    CHECK(logs.steps() == "12[2]12345[1]3456");
    CHECK(logs.folder.read("log.replaced").starts_with("3,\"step/loss\""));
    logs.fit("b", 2);
    CHECK(logs.steps() == "12[2]1234[1]3456[2]56");
    CHECK(logs.event_files("") == 2);
    CHECK(logs.event_files("run-2") == 2);
  }
  SUBCASE("the other run is its twin") {
    logs.fit("b", 1);
    logs.fit("a", 1);
    CHECK(logs.steps() == "123[2]123456[3]3456");
  }
  SUBCASE("the log has only the other run") {
    std::filesystem::remove(logs.folder.path() / "log");
    logs.fit("b", 2);
    logs.fit("a", 1);
    CHECK(logs.steps() == "123456[2]3456");
  }
}

TEST_CASE("a number that is added to a finished fit costs a later one no rows") {
  const TemporaryFolder folder;
  const std::string old = "step,name,value\n1,a,4\n2,a,5\n";
  io::CsvLog log(folder.write("log", old));
  const Progress end{.step = 1, .steps = 1, .resumed = true};
  log.on_start(end);
  log.add(end, "test", 3);
  CHECK(folder.read("log") == old + "1,\"test\",3\n");
}

TEST_CASE_TEMPLATE("a log is refused while another run writes it", Log, io::CsvLog,
                   io::TensorBoardLog) {
  const TemporaryFolder folder;
  Log first(folder.path() / "new" / "log");
  Log second(folder.path() / "new" / "." / "log");
  on_one_worker([&](Group& world) {
    const OnStep intrude_and_stop{[&](const Progress&) {
      second.on_start({.rank = 1});
      check_throws<FileError>([&] { make(world).fit(samples(), {}, second); },
                              {"another run is using"});
      return Control::stop;
    }};
    make(world).fit(samples(), four_epochs(), first, intrude_and_stop);
    CHECK(make(world).fit(samples(), {}, second).step == 1);
  });
}

TEST_CASE("a regression logs no accuracy") {
  const TemporaryFolder folder;
  const Tensor<double> x({4, 1});
  launch({.workers = 1}, [&](Group& world) {
    auto trainer = make_trainer<DataParallel<>, Cpu<double>>(world, Sequential{Input{1}, Linear{1}},
                                                             MeanSquaredError{}, AdamW{});
    trainer.fit(Batch{x, x}, {}, io::CsvLog(folder.path() / "log", 1));
  });
  CHECK(folder.read("log").find("epoch/loss") != std::string::npos);
  CHECK(folder.read("log").find("accuracy") == std::string::npos);
}

TEST_CASE("logs have each step once, however the run was broken") {
  const TemporaryFolder folder;
  const auto fit = [&](const std::string& name, Index crash) {
    launch({.workers = 2}, [&](Group& world) {
      Exact trainer = make(world);
      io::CsvLog log(folder.path() / (name + ".csv"), 1);
      trainer.fit(
          samples(),
          {.epochs = 3, .batch = 9, .checkpoints = io::checkpoints(trainer, folder.path() / name)},
          log, std::optional(io::TensorBoardLog(folder.path() / "board")),
          std::optional<ProgressBar>(), OnStep{[&](const Progress& now) {
            log.add(now, "=1+\"1\"\n", 0.5);
            if (now.step == crash) throw Error("crash");
          }});
    });
    std::string steady;
    std::istringstream lines(folder.read(name + ".csv"));
    for (std::string line; std::getline(lines, line);) {
      if (line.find("per_second") == std::string::npos) steady += line + '\n';
    }
    return steady;
  };
  const std::string whole = fit("whole", -1);
  CHECK(whole.starts_with("step,name,value\n1,\"step/loss\",1."));
  CHECK(whole.ends_with("\n6,\"'=1+\"\"1\"\" \",0.5\n"));
  check_throws<Error>([&] { fit("broken", 3); }, {"crash"});
  CHECK(fit("broken", -1) == whole);
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path() / "board"), {}) == 2);
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path() / "board/run-2"), {}) == 2);
  folder.write("mine.csv", "a,b\n1,2\n");
  check_throws<FileError>([&] { fit("mine", -1); }, {"does not start as a log does"});
  CHECK(folder.read("mine.csv") == "a,b\n1,2\n");
}

TEST_CASE("TensorBoard's records have the format's bytes") {
  CHECK(detail::masked_crc("\x1A\x11"
                           "CRC test, one two") == 0x5794D08A);
  CHECK(detail::to_hex(detail::event_record(1, 7, detail::scalar_summary("loss", 0.5))) ==
        "1a00000000000000129bd82d09000000000000f03f10072a0d0a0b0a046c6f7373150000003f862c9a2f");
  CHECK(detail::to_hex(detail::scalar_summary(std::string(200, 'x'), 0))
            .starts_with("2ad3010ad0010ac80178"));
}

}  // namespace test_of_io_logs
