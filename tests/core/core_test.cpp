#include <algorithm>
#include <cmath>
#include <set>

#include <dlpar/core/cores.hpp>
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

TEST_CASE("a real is read alike with from_chars and without") {
  for (const char* word :
       {"1.5", "-0.25", ".5", "5.", "1e3", "1E+3", "inf", "-Infinity", "5e-324"}) {
    INFO(std::string(word));
    REQUIRE(detail::parse_with_strtod<double>(word).has_value());
    CHECK(*detail::parse_with_strtod<double>(word) == detail::parse_number<double>(word).value());
  }
  for (const char* word : {"", "+1", " 1", "1 ", "0x10", "1,5", "1e", "-", "1e999", "1e-999"}) {
    INFO(std::string(word));
    CHECK_FALSE(detail::parse_with_strtod<double>(word).has_value());
    CHECK_FALSE(detail::parse_number<double>(word).has_value());
  }
}

}  // namespace test_of_core_core
