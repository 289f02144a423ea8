#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include <dlpar/core/cgroups.hpp>
#include <dlpar/core/cores.hpp>
#include <dlpar/core/memory.hpp>
#include <dlpar/core/number_text.hpp>
#include <dlpar/core/partition.hpp>
#include <dlpar/core/shape.hpp>
#include <dlpar/core/window.hpp>

#include "support/check.hpp"
#include "support/temporary_folder.hpp"

namespace test_of_core_core {

using namespace dlpar;
using namespace dlpar::test;

TEST_CASE("a partition covers everything once, in runs that differ by at most one") {
  for (Index count = 0; count < 20; ++count) {
    for (Index parts = 1; parts < 12; ++parts) {
      const Partition partition{count, parts, 3};
      CHECK(partition.start(0) == 0);
      CHECK(partition.start(parts) == 3 * count);
      for (Index part = 0; part < parts; ++part) {
        CHECK(partition[part].size() == 3 * (count / parts + (part < count % parts ? 1 : 0)));
      }
    }
  }
}

TEST_CASE("a shape refuses what cannot be counted") {
  static_assert(Shape{}.elements() == 1 && Shape{2, 0, 3}.elements() == 0);
  static_assert(Shape{2, 3}.batched(5) == Shape{5, 2, 3});
  check_throws<ShapeError>([] { return Shape{3, -1}; }, {"negative"});
  check_throws<ShapeError>([] { return Shape{Index{1} << 40, 0, Index{1} << 40}; }, {"too many"});
  check_throws<ShapeError>([] { return Shape{1, 1, 1, 1, 1, 1, 1, 1, 1}; }, {"8 dimensions"});
}

TEST_CASE("a window rounds down, as in PyTorch") {
  CHECK(detail::Window{11, 4, 2}.output(224) == Size2{55});
  CHECK(detail::Window{{3, 1}, {2, 1}, 0, {2, 1}}.output({10, 4}) == Size2{3, 4});
  check_throws<ShapeError>([] { detail::Window{3, 0}.output(5); }, {"stride"});
  check_throws<ShapeError>([] { detail::Window{3, 1, 0, 3}.output(5); }, {"larger than"});
}

TEST_CASE("random numbers are uniform, and forks are unrelated") {
  constexpr int count = 20000;
  const Random random(0);
  double sum = 0;
  double with_next = 0;
  double with_fork = 0;
  std::set<std::uint64_t> firsts;
  for (int i = 0; i < count; ++i) {
    const double value = random.uniform(i) - 0.5;
    REQUIRE((value >= -0.5 && value < 0.5));
    sum += value;
    with_next += value * (random.uniform(i + 1) - 0.5);
    with_fork += (random.fork(0).uniform(i) - 0.5) * (random.fork(1).uniform(i) - 0.5);
    firsts.insert({random.bits(i), random.fork(i).bits(0), Random(i + 1).bits(0)});
  }
  // Four standard deviations.
  CHECK(std::abs(sum) < 4 * std::sqrt(count / 12.0));
  CHECK(std::abs(with_next) < 4 * std::sqrt(count) / 12);
  CHECK(std::abs(with_fork) < 4 * std::sqrt(count) / 12);
  CHECK(firsts.size() == 3 * count);
}

TEST_CASE("the tightest cgroup quota limits the cores") {
  const TemporaryFolder folder;
  const auto cores = [&](const std::string& membership) {
    return detail::cgroup_cores(folder.write("membership", membership), folder.path());
  };
  folder.write("jobs/cpu.max", "250000 100000\n");
  folder.write("jobs/mine/cpu.max", "max 100000\n");
  CHECK(cores("0::/jobs/mine\n") == 3);
  CHECK(cores("0::/\n") == detail::no_quota);

  folder.write("cpu/box/cpu.cfs_quota_us", "50000\n");
  folder.write("cpu/box/cpu.cfs_period_us", "100000\n");
  CHECK(cores("5:cpuset:/other\n4:cpu,cpuacct:/box\n") == 1);
  CHECK(cores("5:cpuset:/box\n") == detail::no_quota);
  CHECK(available_cores() >= 1);
}

TEST_CASE("the memory limits of a process's own cgroup and of its ancestors count") {
  const TemporaryFolder folder;
  const auto limits = [&](const std::string& membership, double swap = 0) {
    std::vector<double> bytes;
    for (const detail::MemoryLimit& limit :
         detail::cgroup_memory(folder.write("membership", membership), folder.path(), 9000, swap))
      bytes.push_back(limit.bytes);
    return bytes;
  };
  using Bytes = std::vector<double>;
  folder.write("slurm/memory.max", "20000\n");
  folder.write("slurm/job/memory.max", "4000\n");
  folder.write("slurm/job/memory.swap.max", "100\n");
  folder.write("slurm/job/step/memory.max", "max\n");
  folder.write("slurm/job/step/task/memory.max", "3000\n");
  CHECK(limits("0::/slurm/job/step/task\n") == Bytes{3000, 4000});
  CHECK(limits("0::/slurm/job/step/task\n", 500) == Bytes{3500, 4100});
  CHECK(limits("0::/slurm\n").empty());

  folder.write("memory/memory.limit_in_bytes", "9223372036854771712\n");
  folder.write("memory/job/memory.limit_in_bytes", "2000\n");
  folder.write("memory/job/memory.memsw.limit_in_bytes", "2200\n");
  CHECK(limits("5:cpu:/other\n4:memory:/job/step\n0::/\n") == Bytes{2000});
  CHECK(limits("4:memory:/job\n", 500) == Bytes{2200});
  CHECK(limits("5:cpu:/job\n").empty());

  // A container sees its own cgroup as the root.
  folder.write("memory.max", "1000\n");
  CHECK(limits("0::/\n") == Bytes{1000});
  CHECK(limits("0::/docker/unseen\n") == Bytes{1000});
}

TEST_CASE("a real is read in decimals, whole or not at all") {
  const std::pair<const char*, double> reals[]{
      {"1.5", 1.5},       {"-0.25", -0.25},  {".5", 0.5},
      {"5.", 5},          {"1e3", 1000},     {"1E+3", 1000},
      {"5e-324", 5e-324}, {"inf", HUGE_VAL}, {"-Infinity", -HUGE_VAL}};
  for (const auto& real : reals) {
    INFO(std::string(real.first));
    CHECK(detail::parse_number<double>(real.first) == real.second);
  }
  for (const char* word : {"", "+1", " 1", "1 ", "0x10", "1,5", "1e", "-", "1e999", "1e-999"}) {
    INFO(std::string(word));
    CHECK_FALSE(detail::parse_number<double>(word).has_value());
  }
}

}  // namespace test_of_core_core
