#include <dlpar/data/array_dataset.hpp>
#include <dlpar/data/table_transform.hpp>

#include "support/check.hpp"
#include "support/samples.hpp"

namespace test_of_data_table {

using namespace dlpar;
using namespace dlpar::test;
using Numbers = std::vector<double>;
using Words = std::vector<std::string>;
using Input = std::vector<float>;

const double gap = std::numeric_limits<double>::quiet_NaN();

const Table houses({{"area", Numbers{1, 3, 1, 3}},
                    {"town", Words{"Oslo", "Bonn", "Oslo", "NA"}},
                    {"limit", Numbers{5e5, 5e5, 5e5, 5e5}},
                    {"price", Numbers{100, 300, 100, 300}}},
                   {"price"});

/// What a column that was learnt from `train` makes of `value`.
float encoded(const Numbers& train, double value) {
  const Table table({{"x", train}, {"y", Numbers(train.size())}}, {"y"});
  return input_of(TableTransform::for_regression(table).inputs(Table({{"x", Numbers{value}}})),
                  0)[0];
}

Numbers counting(int count) {
  Numbers values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

TEST_CASE("a transform standardises numbers and targets, and makes categories of words") {
  const auto transform = TableTransform::for_regression(houses);
  CHECK(transform.feature_names() == Words{"area", "town"});
  CHECK(transform.target_names() == Words{"price"});
  CHECK(transform.target_scale() == 100);
  const TableRegression data = transform.regression(houses);
  static_assert(DatasetOf<TableRegression, float, float> &&
                DatasetOf<TableRegression, double, double>);
  CHECK(input_of(data, 0) == Input{-1, -0.25, -0.25, 0.5});
  CHECK(input_of(data, 3) == Input{1, 0.75, -0.25, -0.5});
  Numbers outputs(2);
  data.read_target(0, std::span(outputs).first(1));
  data.read_target(1, std::span(outputs).last(1));
  CHECK(outputs == Numbers{-1, 1});
  transform.restore_targets(std::span(outputs));
  CHECK(outputs == Numbers{100, 300});
}

TEST_CASE("a table splits as any dataset does, and only its training rows are learnt from") {
  const Table table({{"x", counting(50)}, {"y", counting(50)}}, {"y"});
  const TableSplit rows = split(table, 0.2, 3);
  const auto same = split(ArrayDataset(Tensor<float>({50, 1}), Tensor<Index>({50})), 0.2, 3);
  REQUIRE(rows.validation.size() == 10);
  Numbers changed = counting(50);
  for (Index row = 0; row < 10; ++row) {
    CHECK(rows.validation.number(row, "x") == same.validation.samples()[row]);
    changed[same.validation.samples()[row]] = -7;
  }
  const Table other({{"x", changed}, {"y", changed}}, {"y"});
  CHECK(TableTransform::for_regression(split(other, 0.2, 3).train) ==
        TableTransform::for_regression(rows.train));
  CHECK(TableTransform::for_regression(table) != TableTransform::for_regression(rows.train));
}

TEST_CASE("new rows are matched by name, and what does not match is named") {
  const auto transform = TableTransform::for_regression(houses);
  const Table rows({{"town", Words{"Oslo", "Rome", "OSLO"}},
                    {"id", Words{"a", "b", "c"}},
                    {"area", Numbers{1, gap, 1}}});
  const TableInputs data = transform.inputs(rows);
  CHECK(input_of(data, 0) == Input{-1, -0.25, -0.25, 0.5});
  CHECK(input_of(data, 1) == Input{1, 0, 0, 0});
  CHECK(input_of(data, 2) == input_of(data, 0));
  const Table gaps({{"town", Numbers{gap}}, {"area", Words{""}}});
  CHECK(input_of(transform.inputs(gaps), 0) == Input{1, 0.75, -0.25, -0.5});

  const auto refuses = [&](std::vector<TableColumn> columns, std::string_view cause) {
    check_throws<Error>([&] { transform.inputs(Table(columns)); }, {cause});
  };
  refuses({{"size", Numbers{1}}}, R"(no column named "area", "town")");
  refuses({{"area", Words{"big"}}, {"town", Words{"Oslo"}}}, R"("area": "big" is not a number)");
  refuses({{"area", Numbers{1}}, {"town", Numbers{2}}}, R"("town": the column holds numbers)");
  refuses({{"area", Numbers{1}}, {"town", Words{""}}, {"area", Numbers{2}}}, "two columns");
  refuses({{"area", Numbers{1}}, {"town", Words{}}}, "has 0 rows");
  check_throws<Error>([&] { transform.regression(rows); }, {R"(no column named "price")"});
}

TEST_CASE("wild values do not decide a column's scale, and are bounded") {
  Numbers values = counting(101);
  const float plain = encoded(values, 100) - encoded(values, 0);
  CHECK(encoded(values, 1e20) == encoded(values, 200));
  CHECK(encoded(values, 150) < encoded(values, 200));
  CHECK(encoded(values, -1e308) > -6);
  values.insert(values.end(), {1e20, -9999});
  CHECK(encoded(values, 100) - encoded(values, 0) > 0.75 * plain);
  CHECK(encoded({0, 1, 2, 0, 1, 2, 1e308}, 1) - encoded({0, 1, 2, 0, 1, 2, 1e308}, 0) > 0.5);
  Numbers long_tail;
  for (int i = 0; i < 40; ++i) long_tail.push_back(std::pow(2, i));
  CHECK(encoded(long_tail, 0x1p38) < encoded(long_tail, 0x1p39));

  check_throws<Error>(
      [&] { TableTransform::for_regression(Table({{"x", values}, {"y", values}}, {"y"})); },
      {"row 101", "far from the others"});
}

TEST_CASE("a rare value is a step of 1, and a large mean costs no digits") {
  Numbers rare(1000);
  rare[0] = 5e4;
  CHECK(encoded(rare, 5e4) - encoded(rare, 0) == doctest::Approx(1));
  CHECK(encoded({1e12, 1e12 + 2}, 1e12) == -1);
}

TEST_CASE("a stray word is an error even in a constant column") {
  const Table table(
      {{"x", Numbers{1, 2, std::numeric_limits<double>::infinity()}}, {"y", counting(3)}}, {"y"});
  check_throws<Error>([&] { TableTransform::for_regression(table); }, {"row 2", "not a number"});
  check_throws<Error>(
      [] {
        TableTransform::for_regression(Table({{"x", Numbers{1, 1}}, {"y", counting(2)}}, {"y"}));
      },
      {"no feature that differs"});
  check_throws<Error>([&] { TableTransform::for_regression(table.select({0})); }, {"only one row"});
}

TEST_CASE("the parts of a table agree on its classes, whatever the transform") {
  const Table pets({{"x", counting(4)}, {"kind", Words{"dog", "cat", "emu", "dog"}}}, {"kind"});
  const auto transform = TableTransform::for_classification(pets.select({0, 1}));
  const Subset part(transform.classification(pets.select({3, 2})), {1, 0});
  CHECK(part.class_names() == Words{"cat", "dog", "emu"});
  CHECK(labels_of(part) == std::vector<Index>{2, 1});
  const auto whole = TableTransform::for_classification(pets);
  CHECK(part.with_transform(whole).table_transform() == whole);
  CHECK(labels_of(part.with_transform(whole)) == labels_of(part));
  CHECK(input_of(part.with_transform(whole), 0) == input_of(whole.inputs(pets), 2));
  check_throws<Error>([&] { whole.regression(pets); }, {"not for regression"});
}

TEST_CASE("a transform comes back from its text") {
  const std::string text =
      "table 1 named\n"
      "numbers \"area\" 2 1 -1 5 3\n"
      "categories \"town\" \"\" 0.25 \"Bonn\" 0.25 \"Oslo\" 0.5\n"
      "unused \"limit\"\n"
      "target \"price\" 200 100\n";
  CHECK(TableTransform::for_regression(houses).to_string() == text);
  CHECK(TableTransform::parse(text) == TableTransform::for_regression(houses));

  std::vector<TableColumn> columns{
      {"a \"b\"\n%\xFF", Words{"\u00E9 %41", "\x1B", std::string(1, '\0')}}};
  for (int i = 0; i < 2000; ++i)
    columns.emplace_back(detail::text(i), Numbers{0.1 * i, 1.0 / 3, 7});
  const auto wide = TableTransform::for_classification(Table(columns, {"5"}));
  CHECK(TableTransform::parse(wide.to_string()) == wide);
  CHECK(detail::as_utf8(wide.to_string()) == wide.to_string());
}

TEST_CASE("damaged text is no transform") {
  for (const std::string line :
       {"", "numbers \"a\" 0 1 0 1", "numbers \"a\" 0 0 0 1\n", "numbers \"a\" 0 1 1 0\n",
        "numbers \"a\" nan 1 0 1\n", "numbers \"a\" 0 1 0 1 2 3\n", "numbers a 0 1 0 1\n",
        "numbers \"%4\" 0 1 0 1\n", "categories \"a\"\n", "categories \"a\" \"c\" 0 \"b\" 0\n",
        "dates \"a\"\n", "labels \"y\"\nnumbers \"a\" 0 1 0 1\n", "unused \"a\"\n"}) {
    INFO(line);
    check_throws<Error>([&] { TableTransform::parse("table 1 named\n" + line); }, {"line"});
  }
  check_throws<Error>([] { TableTransform::parse("table 2 named\n"); }, {"this version"});
}

}  // namespace test_of_data_table
