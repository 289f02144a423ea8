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
  const std::string trace = folder.read("trace");
  const auto count = [&](const std::string& words) {
    Index found = 0;
    for (auto at = trace.find(words); at != std::string::npos; at = trace.find(words, at + 1))
      ++found;
    return found;
  };
  CHECK(nlohmann::json::accept(trace));
  CHECK(count("\"ts\":-") == 0);
  for (const char* pid : {"0", "1"}) {
    CHECK(count(detail::text(R"x("layer 0 (Conv2d) backward","cat":"compute","pid":)x", pid,
                             R"(,"tid":0)")) == 2);
    CHECK(count(detail::text(R"("push gradients","cat":"communication","pid":)", pid,
                             R"(,"tid":1)")) == 2);
  }
}

}  // namespace test_of_io_trace
