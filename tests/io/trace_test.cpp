#include <nlohmann/json.hpp>

#include "io/small_run.hpp"

namespace test_of_io_trace {

using namespace dlpar;
using namespace dlpar::test;
using namespace dlpar::test::small_run;

TEST_CASE("a trace has the chosen steps of each worker's two threads") {
  const TemporaryFolder folder;
  launch({.workers = 2}, [&](Group& world) {
    Exact trainer =
        make(world, Hybrid<>{}, {.communication = {Overlap::on}, .traced_steps = {1, 3}});
    check_throws<Error>([&] { io::save_trace(trainer, folder.path() / "trace"); },
                        {"traced_steps"});
    trainer.fit(samples(), four_epochs());
    io::save_trace(trainer, folder.path() / "trace");
  });
  const nlohmann::json events = nlohmann::json::parse(folder.read("trace")).at("traceEvents");
  const auto count = [&](const char* name, const char* category, int rank, int lane) {
    return std::ranges::count_if(events, [&](const nlohmann::json& event) {
      return event["name"] == name && event["cat"] == category && event["pid"] == rank &&
             event["tid"] == lane;
    });
  };
  for (const nlohmann::json& event : events) CHECK(event.value("ts", 0.0) >= 0);
  for (const int rank : {0, 1}) {
    CHECK(count("layer 0 (Conv2d) backward", "compute", rank, 0) == 2);
    CHECK(count("push gradients", "communication", rank, 1) == 2);
  }
}

}  // namespace test_of_io_trace
