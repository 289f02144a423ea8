#include <dlpar/io/csv.hpp>

#include "support/check.hpp"
#include "support/samples.hpp"
#include "support/temporary_folder.hpp"

namespace test_of_io_csv {

using namespace dlpar;
using namespace dlpar::test;
using Names = std::vector<std::string>;
using Labels = std::vector<Index>;

io::CsvDataset<double, Index> read(const std::string& content, const io::CsvOptions& options = {}) {
  return io::read_csv_classification<double>(TemporaryFolder().write("a.csv", content), options);
}

std::vector<double> values_of(const TensorView<const double>& table) {
  return {table.data(), table.data() + table.size()};
}

void check_reads(const std::string& content, const io::CsvOptions& options = {}) {
  INFO(content);
  const auto data = read(content, options);
  CHECK(values_of(data.inputs()) == std::vector<double>{1.5, -2, 3, 4000.25});
  CHECK(labels_of(data) == Labels{1, 0});
  CHECK(data.class_names() == Names{"cat", "dog"});
}

void check_refuses(const std::string& content, std::string_view place, std::string_view cause,
                   const io::CsvOptions& options = {}) {
  INFO(content);
  check_throws<FileError>([&] { read(content, options); }, {"a.csv", place, cause});
}

const std::string body = "1.5,-2,dog\n3,4000.25,cat\n";
const std::string clean = "a,b,kind\n" + body;

TEST_CASE("tables as people save them") {
  check_reads(clean);
  check_reads(body);
  check_reads("\xEF\xBB\xBF" + body);
  check_reads("a;b;kind\r\n1,5;-2;dog\r\n3;4000,25;cat");
  check_reads("1,5;-2;dog\r3;4000,25;cat\r");
  check_reads(
      "sep=|\na|b|kind\n+1.5|\xE2\x88\x92"
      "2|dog\n3|4.00025E3|cat\n\x1A");
  check_reads("  1.5  -2\tdog \n\n  3  4000.25  cat\n");
  check_reads("\"a\",\"b\n\"\"c\"\"\", kind\n\"1,5\", -2 , \"dog\"\n3,\"4.000,25\",cat\n");
  check_reads("a,b,kind\n1.5,-2,dog\n3,\"4,000.25\",cat\n");
  check_reads("Pets\nExported,2024\n\n" + clean);
  check_reads("Pets,,\n,,\n" + clean + ",,\n");
  check_reads("Pets\n" + body);
  check_reads("# a remark, with, commas\n" + clean + "# the end\n");
  check_reads(",a,b,kind\n0,1.5,-2,dog\n1,3,4000.25,cat\n");
  check_reads(",a,b,kind,\n,1.5,-2,dog,\n,3,4000.25,cat,\n");
  check_reads("# kind,a,b\ndog,1.5,-2\ncat,3,4000.25\n", {.targets = {"kind"}});
  check_reads("dog,x,1.5,-2\ncat,y,3,4000.25\n", {.targets = {0}, .ignore = {-3}});
  check_reads("1,2,3\n" + clean, {.skip_lines = 1});
  check_reads("a,b,kind\n1.5,NA,dog\n3,4000.25,cat\n", {.missing = -2});
  check_reads(
      "Gr\xF6\xDF"
      "e,b,kind\n" +
          body,
      {.encoding = "CP1252"});
  std::string wide = "\xFF\xFE";
  for (const char c : clean) wide += {c == ',' ? '\t' : c, '\0'};
  check_reads(wide);
  CHECK(read(clean).feature_names() == Names{"a", "b"});
  CHECK(read(clean).target_names() == Names{"kind"});
}

TEST_CASE("a bad table is refused with its line and column") {
  check_refuses("", "", "has no rows");
  check_refuses("a,b,kind\n", "", "no rows");
  check_refuses(clean + "5,6\n", "line 4, column 3 (kind)", "ends after 2 of 3");
  check_refuses("5,6\n" + body, "line 1, column 3", "ends after 2 of 3");
  check_refuses(clean + "5,6,cat,7\n", "line 4, column 4", "outside");
  check_refuses(clean + "5,six,cat\n", "line 4, column 2 (b)", "\"six\" is not a number");
  check_refuses("5,six,cat\n" + body, "line 1, column 2", "not a number");
  check_refuses("NA,NA,cat\n" + body, "line 1, column 1", "missing");
  check_refuses("a,b,kind\ncm,kg,-\n" + body, "line 2, column 1", "not a number");
  check_refuses(clean + "5,,cat\n", "line 4, column 2", "missing");
  check_refuses(clean + "5,6,\n", "line 4, column 3", "label is missing");
  check_refuses(clean + "inf,6,cat\n", "line 4, column 1", "not a number");
  check_refuses(clean + "\"5\"6,6,cat\n", "line 4, column 1", "not a number");
  check_refuses(clean + "5,6,\"cat\n", "line 4, column 3", "never closed");
  check_refuses(clean + "5,6,\"cat\n7,8,dog\"\n", "line 4, column 3", "several lines");
  check_refuses("a,b\n" + body, "line 1", "header has 2");
  check_refuses(clean + "5,6,K\xE4tzchen\n", "line 4", "CP1252");
  check_refuses(clean + '\0', "line 4", "zero byte");
  check_refuses("PK\3\4", "", "spreadsheet");
  check_refuses(clean, "no column named \"type\"", "\"kind\"", {.targets = {"type"}});
  check_refuses(clean, "3 columns", "number 3", {.targets = {3}});
  check_refuses("a,a,kind\n" + body, "", "two columns", {.ignore = {"a"}});
  check_refuses("1,2\n3,4.5\n", "line 2, column 2", "read_csv_regression");
}

TEST_CASE("what is unclear is refused until an option settles it") {
  check_refuses("1,234;cat\n2;dog\n", "line 1, column 1", "CsvOptions::decimal");
  check_refuses("1.234;cat\n2;dog\n", "line 1, column 1", "CsvOptions::decimal");
  check_refuses("1.5;cat\n2,5;dog\n", "line 2, column 1", "CsvOptions::decimal");
  CHECK(read("1,234;cat\n", {.decimal = ','}).inputs()(0, 0) == 1.234);
  CHECK(read("1,234;cat\n", {.decimal = '.'}).inputs()(0, 0) == 1234);
  CHECK(read("1,234;cat\n2,5;dog\n").inputs()(0, 0) == 1.234);
  check_refuses(clean + "5,6,Cat\n", "\"Cat\" of line 4", "CsvOptions::class_names");
  CHECK(read(clean + "5,6,Cat\n", {.class_names = {"Cat", "cat", "dog"}}).size() == 3);
  check_refuses("0,1,2\n5,6,1\n", "line 1", "CsvOptions::header");
  check_refuses("2019,2020,kind\n5,6,1\n", "line 1, column 3", "CsvOptions::header");
  CHECK(read("0,1,2\n5,6,1\n", {.header = true}).size() == 1);
  CHECK(read("0,1,2\n5,6,1\n", {.header = false}).size() == 2);
}

TEST_CASE("class numbers agree between files") {
  CHECK(labels_of(read("5,3\n6,1.0\n")) == Labels{3, 1});
  CHECK(read("5,3\n6,1.0\n").class_names() == Names{"0", "1", "2", "3"});
  CHECK(read("5,1\n6,-1\n").class_names() == Names{"-1", "1"});
  CHECK(read("5,True\n6,False\n").class_names() == Names{"False", "True"});
  CHECK(labels_of(read(clean, {.class_names = {"dog", "emu", "cat"}})) == Labels{0, 2});
  check_refuses(clean, "line 2, column 3", "not among", {.class_names = {"cat"}});
}

TEST_CASE("named features keep their order, whatever the file's") {
  const Names trained_on = read(clean).feature_names();
  check_reads("b,note,a,kind\n-2,x,1.5,dog\n4000.25,y,3,cat\n", {.feature_names = trained_on});
  CHECK(io::read_csv_features(TemporaryFolder().write("a.csv", "b,a\n2,1\n"),
                              {.feature_names = trained_on}) == Tensor<float>({1, 2}, {1, 2}));
  check_refuses("a,kind\n1,dog\n", "no column named", "\"b\"", {.feature_names = trained_on});
  check_refuses("a,b\n1,2\n", "\"b\"", "also a target", {.feature_names = trained_on});
}

TEST_CASE("features alone, and values too large for a float") {
  const TemporaryFolder folder;
  CHECK(io::read_csv_features(folder.write("a.csv", "x\n1\n2\n")) == Tensor<float>({2, 1}, {1, 2}));
  CHECK(io::read_csv_features(folder.write("a.csv", clean), {.targets = {"kind"}}).size() == 4);
  check_throws<FileError>([&] { io::read_csv_features(folder.write("a.csv", "1,1e39\n")); },
                          {"line 1, column 2", "too large"});
}

TEST_CASE("property: a table comes back to the bit, in any dialect") {
  const TemporaryFolder folder;
  for (Index seed = 0; seed < 200; ++seed) {
    Draw draw(seed);
    const char separator = ",;\t| "[draw.between(0, 4)];
    const bool quotes = draw.one_in(3);
    const bool commas = (quotes || (separator != ',' && separator != ' ')) && draw.one_in(2);
    const std::string end = draw.one_in(2) ? "\n" : "\r\n";
    const Index columns = draw.between(2, 6);
    std::string content = draw.one_in(3) ? "\xEF\xBB\xBF" : "";
    if (draw.one_in(3)) content += "Measurements" + end;
    const auto add = [&](std::string cell, Index column) {
      if (commas) std::replace(cell.begin(), cell.end(), '.', ',');
      content += quotes ? '"' + cell + '"' : cell;
      content += column + 1 < columns ? std::string(1, separator) : end;
    };
    if (draw.one_in(2)) {
      for (Index column = 0; column < columns; ++column) add(detail::text('c', column), column);
    }
    const Index target = draw.between(0, columns - 1);
    std::vector<double> features;
    std::vector<double> targets;
    for (Index cell = 0, cells = columns * draw.between(1, 400); cell < cells; ++cell) {
      const double value =
          std::ldexp(draw.fork().uniform(0) - 0.5, static_cast<int>(draw.between(-40, 9)));
      add(detail::exact_text(value), cell % columns);
      (cell % columns == target ? targets : features).push_back(value);
    }
    INFO(seed);
    const auto data =
        io::read_csv_regression<double>(folder.write("a.csv", content), {.targets = {target}});
    CHECK(data.target_shape() == Shape{1});
    CHECK(values_of(data.inputs()) == features);
    CHECK(values_of(data.targets()) == targets);
  }
}

}  // namespace test_of_io_csv
