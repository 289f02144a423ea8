// Jobs that get stuck, or only seem to, for stuck.sh. Those that are stuck end the process.

#include <array>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include <dlpar/comm/communication_thread.hpp>
#include <dlpar/comm/patience.hpp>
#include <dlpar/dlpar.hpp>
#include <dlpar/io/file.hpp>

using namespace dlpar;
using namespace std::chrono_literals;

namespace {

/// Longer than any thread is waited for under this program's deadline.
constexpr auto long_time = 12s;

void hang() { std::this_thread::sleep_for(1h); }

/// A pipe, whose writer blocks while nobody reads.
struct Disk {
  Disk() {
    std::array<int, 2> ends{};
    if (::pipe(ends.data()) != 0) throw Error("no pipe");
    out = detail::Descriptor(ends[0]);
    in = detail::Descriptor(ends[1]);
  }

  void write(std::size_t bytes) const {
    detail::write_all(in, "model.bin", std::vector<std::byte>(bytes));
  }

  detail::Descriptor out;
  detail::Descriptor in;
};

void hung_disk(Group& world) {
  detail::work_patiently<FileError>(world, [&] {
    if (world.rank() == 0) Disk().write(1 << 24);
  });
}

void hung_log(Group& /*world*/) { Disk().write(1 << 24); }

void slow_disk(Group& world) {
  detail::work_patiently<FileError>(world, [&] {
    if (world.rank() != 0) return;
    constexpr int megabytes = 24;
    const Disk disk;
    std::thread drain([&] {
      std::vector<char> bytes(1 << 20);
      for (int i = 0; i < megabytes; ++i) {
        std::this_thread::sleep_for(std::chrono::milliseconds(long_time) / megabytes);
        for (auto left = std::ssize(bytes); left > 0;)
          left -= ::read(disk.out.number(), bytes.data(), left);
      }
    });
    disk.write(megabytes << 20);
    drain.join();
  });
}

void hung_helper(Group& /*world*/) {
  detail::Team(2).split(2, [](Range /*own*/, int thread) {
    if (thread == 1) hang();
  });
}

void slow_helpers(Group& /*world*/) {
  detail::Team(2).split(2, [](Range /*own*/, int thread) {
    std::this_thread::sleep_for(thread == 1 ? 2s + long_time : 2s);
  });
}

void hung_communication_thread(Group& world) {
  detail::CommunicationThread thread(world, "overlap");
  thread.wait(thread.post(hang));
}

void hung_worker(Group& world) {
  if (world.rank() == 0) hang();
  world.barrier();
}

void slow_worker(Group& /*world*/) { std::this_thread::sleep_for(long_time); }

void slow_after_failure(Group& world) {
  if (world.rank() == 1) throw Error("rank 1 gives up");
  try {
    world.barrier();
  } catch (const CommError&) {
    std::this_thread::sleep_for(long_time);
  }
}

struct SlowInputs {
  static constexpr bool reads_slowly = true;

  static Index size() { return 12; }
  static Shape input_shape() { return {1}; }
  void read_input(Index sample, std::span<float> input) const {
    if (sample == hangs_at) hang();
    std::this_thread::sleep_for(pause);
    input[0] = 1;
  }

  Index hangs_at = -1;
  std::chrono::milliseconds pause{};
};

void predict(Group& world, const SlowInputs& data, int readers) {
  make_trainer<DataParallel<>, Cpu<float>>(world, Sequential{Input{1}, Linear{2}},
                                           SoftmaxCrossEntropy{}, Sgd{.lr = 0.1},
                                           {.readers = readers})
      .predict(data);
}

/// The last rank holds up the others until the file "go" exists.
void suspended(Group& world) {
  world.barrier();
  std::ofstream(detail::text("pid.", world.rank())) << ::getpid() << '\n';
  while (world.rank() == world.size() - 1 && !std::filesystem::exists("go"))
    std::this_thread::sleep_for(5ms);
  world.barrier();
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(Group&)> jobs{
      {"hung_disk", hung_disk},
      {"hung_log", hung_log},
      {"slow_disk", slow_disk},
      {"hung_helper", hung_helper},
      {"slow_helpers", slow_helpers},
      {"hung_communication_thread", hung_communication_thread},
      {"hung_worker", hung_worker},
      {"slow_worker", slow_worker},
      {"slow_after_failure", slow_after_failure},
      {"hung_reader", [](Group& world) { predict(world, {.hangs_at = 0}, 2); }},
      {"hung_second_reader", [](Group& world) { predict(world, {.hangs_at = 11}, 2); }},
      {"slow_reader", [](Group& world) { predict(world, {.pause = long_time / 12}, 1); }},
      {"suspended", suspended}};
  try {
    if (argc != 3) throw Error("usage: stuck JOB WORKERS");
    launch({.workers = std::stoi(argv[2]), .deadline = 3s}, jobs.at(argv[1]));
  } catch (const Error& error) {
    std::cerr << "caught: " << error.what() << '\n';
    return 1;
  }
}
