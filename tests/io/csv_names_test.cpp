#include <dlpar/io/datasets/csv.hpp>

#include "support/check.hpp"
#include "support/samples.hpp"
#include "support/temporary_folder.hpp"

namespace test_of_io_csv_names {

using namespace dlpar;
using namespace dlpar::test;
using Input = std::vector<float>;

Table table(const std::string& content, const io::CsvOptions& options = {}) {
  return io::read_table(TemporaryFolder().write("a.csv", content), options);
}

auto regression(const std::string& content, const io::CsvOptions& options = {}) {
  return io::read_csv_regression(TemporaryFolder().write("a.csv", content), options);
}

auto features(const std::string& content) {
  return io::read_csv_features(TemporaryFolder().write("a.csv", content));
}

const std::string houses = "area,town,price\n1,Oslo,100\n3,Bonn,300\n";

TEST_CASE("the readers' datasets follow another's columns, through slices and subsets") {
  const TableTransform learnt = regression(houses).table_transform();
  const auto later =
      regression("price,town,area\n5,Rome,6\n7,Oslo,8\n9,Oslo,10\n", {.targets = {0}});
  const auto part = Subset(later.slice({1, 3}), {1}).with_transform(learnt);
  CHECK(input_of(part, 0) == Input{10, 0, 1});
  CHECK(part.source().targets()(1, 0) == 9);
  CHECK(part.table_transform() == learnt);
  CHECK(features("town,area\nOslo,8\n").with_transform(learnt) == Tensor<float>({1, 3}, {8, 0, 1}));

  const auto scaled = TableTransform::for_regression(table(houses, {.targets = {"price"}}));
  CHECK(regression(houses).with_transform(scaled).targets()(0, 0) == -1);
  check_throws<FileError>([&] { regression(houses, {.targets = {"area"}}).with_transform(learnt); },
                          {"column 1 (area) is a target here", "\"price\""});
}

TEST_CASE("changes to a tensor of features are never dropped") {
  auto rows = features("a,b\n1,2\n");
  rows(0, 0) = 5;
  CHECK(rows.with_transform(regression("a,b,y\n3,4,5\n").table_transform())(0, 0) == 5);
  check_throws<Error>([&] { rows.with_transform(regression("b,a,y\n3,4,5\n").table_transform()); },
                      {"were changed"});
}

TEST_CASE("without a header on both sides, columns go by position") {
  const TableTransform named = regression(houses).table_transform();
  CHECK(input_of(named.inputs(table("8,Oslo\n")), 0) == Input{8, 0, 1});
  check_throws<FileError>([&] { named.inputs(table("8,Oslo,5\n")); }, {"3 feature columns, but 2"});
  const TableTransform unnamed = regression("1,2,3\n").table_transform();
  CHECK(input_of(unnamed.inputs(table("b,a\n5,6\n")), 0) == Input{5, 6});
  const auto years = regression("2019,2020,y\n1,2,3\n", {.targets = {"y"}}).table_transform();
  check_throws<FileError>([&] { years.inputs(table("2020,2019\n5,6\n")); }, {"CsvOptions::header"});
}

TEST_CASE("a column of new rows is of the kind that was learnt, whatever it looks like") {
  const auto learnt =
      regression("kids,x,y\n01,1,1\n2,1,1\n3+,1,1\n,1,1\n", {.missing = 7, .categories = {"kids"}})
          .table_transform();
  const auto first_of = [&](const std::string& rows) {
    return input_of(learnt.inputs(table(rows)), 0);
  };
  CHECK(first_of("x,kids\n5,1.0\n") == Input{0, 1, 0, 0, 5});
  CHECK(first_of("x,kids\n5,3+\n6,2\n7,2\n") == Input{0, 0, 0, 1, 5});
  CHECK(first_of("x,kids\n5,\n") == Input{1, 0, 0, 0, 5});
  CHECK(first_of("x,kids\n,3+\n") == Input{0, 0, 0, 1, 7});
  CHECK(first_of("x,kids\n,\n5,2\n") == Input{1, 0, 0, 0, 7});
}

TEST_CASE("a table's bad cells are named by line and column, in any of its parts") {
  const Table rows = table("a,b,y\n1,5,1\n2,5,2\n3,5,\n4,five,3\nsix,5,4\n", {.targets = {"y"}});
  const auto transform = TableTransform::for_regression(rows.select({0, 1}));
  check_throws<FileError>([&] { transform.regression(rows.select({2})); },
                          {"line 4, column 3 (y)", "target is missing"});
  check_throws<FileError>([&] { TableTransform::for_regression(rows.select({0, 1, 3})); },
                          {"line 5, column 2 (b)", "not a number"});
  check_throws<FileError>([&] { transform.inputs(rows.select({4})); },
                          {"line 6, column 1 (a)", "not a number"});
}

}  // namespace test_of_io_csv_names
