#include <sstream>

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
  const std::string kept = "\xEF\xBB\xBFstep,name,value\r\n1,a,0.5\r\n\r\n";
  folder.write("log", kept + "2,a,0.25\r\n");
  detail::CsvLogFile(folder.path() / "log", 1).add(2, "a", 3);
  CHECK(folder.read("log") == kept + "2,\"a\",3\n");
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
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path() / "board"), {}) == 3);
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
