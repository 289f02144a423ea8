#include <dlpar/core/number_text.hpp>
#include <dlpar/io/datasets/csv.hpp>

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

Tensor<float> features(const std::string& content, const io::CsvOptions& options = {}) {
  return io::read_csv_features(TemporaryFolder().write("a.csv", content), options);
}

std::string repeated(const std::string& rows, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += rows;
  return all;
}

TEST_CASE("words are categories") {
  const auto data = read("size,colour,kind\n1,red,a\n2,green,b\n");
  CHECK(values_of(data.inputs()) == std::vector<double>{1, 0, 1, 2, 1, 0});
  CHECK(data.feature_names() == Names{"size", "colour"});
  CHECK(values_of(read("colour,kind\nNA,1\nred,0\n,1\n").inputs()) ==
        std::vector<double>{1, 0, 0, 1, 1, 0});
}

TEST_CASE("a spelling that is only a slip is no category of its own") {
  for (const std::string slip : {"Dark red", "dark red.", "dark\u00A0red", "\uFF24ark re\uFF44"}) {
    const auto data = read("colour,kind\n" + repeated("dark red,1\nblue,0\n", 5) + slip + ",1\n");
    CHECK(data.input_shape() == Shape{2});
    CHECK(data.inputs()(10, 1) == 1);
  }
  CHECK(read("place,kind\ncaf\u00E9,1\ncafe\u0301,0\ntea,1\n").input_shape() == Shape{2});
  CHECK(read("genes,kind\nAaBb,1\nAABB,0\n").input_shape() == Shape{2});
}

TEST_CASE("a table of words alone") {
  const std::string rows = repeated("dark red;round;cat\nblue 2;flat;dog\n", 6);
  CHECK(read("colour;shape;kind\n" + rows).size() == 12);
  CHECK(read(rows).size() == 12);
  CHECK(read(rows).input_shape() == Shape{4});
  check_refuses("red,cat\nblue,dog\n", "first row", "CsvOptions::header");
  CHECK(read("red,cat\nblue,dog\n", {.header = false}).size() == 2);
  CHECK(read("colour,kind\nblue,dog\n", {.targets = {"kind"}}).size() == 1);
}

TEST_CASE("one message names all the columns of identifiers, dates and free text") {
  std::string rows = "id,day,when,weight,note,x,kind\n";
  for (int i = 0; i < 40; ++i) {
    rows += detail::text('P', i, ",2024-05-", 10 + i % 9, ",\"May ", 1 + i % 3, ", 2024\",", i % 25,
                         " kg,sold as lot ", i, ',', i, ",cat\n");
  }
  check_refuses(rows, "column 1 (id) holds identifiers", "CsvOptions::ignore");
  check_refuses(rows, "column 2 (day) holds dates", "column 3 (when) holds dates");
  check_refuses(rows, "column 4 (weight) holds figures", "(note) holds identifiers or free text");
  CHECK(read(rows, {.ignore = {"id", "day", "when", "weight", "note"}}).input_shape() == Shape{1});
}

TEST_CASE("amounts as spreadsheets format them") {
  const auto read_column = [](const std::string& cells) {
    const Tensor<float> values = features("x\n" + cells, {.separator = '|'});
    return std::vector<float>(values.begin(), values.end());
  };
  using Values = std::vector<float>;
  CHECK(read_column("$1,200\n-$5\n($2,000)\n$ 7\n3\n") == Values{1200, -5, -2000, 7, 3});
  CHECK(read_column("1.200,50 \u20AC\n3 \u20AC\n") == Values{1200.5, 3});
  CHECK(read_column("12.5%\n0\n-50%\n") == Values{0.125, 0, -0.5});
  CHECK(read_column("1 200,5\n33\u00A0986\n1'000\n") == Values{1200.5, 33986, 1000});
  check_refuses("x,kind\n$5,a\n\u00A35,b\n", "line 3, column 1", "not a number like the others");
  check_refuses("x,kind\n5%,a\n5,b\n", "line 3, column 1", "not a number like the others");
  check_refuses("x,kind\n1.200 \u20AC,a\n", "line 2, column 1", "CsvOptions::decimal");
  CHECK(read("x,kind\n1,$5\n2,10%\n").class_names() == Names{"$5", "10%"});
  check_refuses("town,x,kind\nOslo,1,0\nBonn,2,1\nTotal,3,1\n", "line 4", "a total");
}

TEST_CASE("a row of only separators is a row, except at the end") {
  CHECK(features("a,b\n,\n1,2\n,\n\n3,4\n,\n,\n", {.missing = 0}) ==
        Tensor<float>({4, 2}, {0, 0, 1, 2, 0, 0, 3, 4}));
  CHECK(features(",\n1,2\n", {.missing = 0}) == Tensor<float>({2, 2}, {0, 0, 1, 2}));
  CHECK(features("a\n1\n\"\"\n2\n\n", {.missing = 0}) == Tensor<float>({3, 1}, {1, 0, 2}));
  check_throws<FileError>([] { features("a,b\n1,2\n,\n3,4\n"); }, {"line 3", "missing"});
  check_throws<FileError>([] { features("a\n1\n\n3\n", {.missing = 0}); }, {"line 3", "write NA"});
}

TEST_CASE("without a header, no row is lost and no column shifts") {
  const auto gaps = read("NA,,,x\n1,2,3,y\n4,5,6,x\n", {.missing = 0});
  CHECK(labels_of(gaps) == Labels{0, 1, 0});
  CHECK(features("red,,\nred,1,2\nblue,3,4\n", {.missing = 0}).shape() == Shape{3, 4});
  check_refuses("5,6,1,\n7,8,0,\n", "last column is empty", "count from the first");
  CHECK(labels_of(read("5,6,1,\n7,8,0,\n", {.targets = {2}})) == Labels{1, 0});
  check_refuses(",5,6,1\n,7,8,0\n", "first column is empty", "from the last", {.targets = {2}});
  check_refuses("a,b,kind\n5,1,\n7,0,\n", "line 2, column 3", "label is missing");
  check_refuses("0,1\n5.5,1\n7.5,0\n", "line 1", "CsvOptions::header");
  check_refuses(",0,1\n0,5.5,1\n1,7.5,0\n", "line 1", "CsvOptions::header");
  check_throws<FileError>([] { features("0\n5.5\n7.5\n"); }, {"line 1", "CsvOptions::header"});
  CHECK(features("0\n1\n2\n").size() == 3);
  check_refuses("region,2019,2020\n" + repeated("north,5,1\nsouth,6,0\n", 4), "line 1, column 1",
                "CsvOptions::header");
}

TEST_CASE("what pandas and R write means what they mean") {
  CHECK(features("a,b,c,d\n-nan,None,1e-400,1\n1,2,3,4\n", {.missing = 9}) ==
        Tensor<float>({2, 4}, {9, 9, 0, 1, 1, 2, 3, 4}));
  check_refuses(clean + "1e400,6,cat\n", "line 4, column 1", "not a number");
  CHECK(read("x,pain\n1,None\n2,Mild\n").class_names() == Names{"Mild", "None"});
  check_refuses("x,kind\n1,None\n2,1\n", "line 2, column 2", "label is missing");
  check_reads("Unnamed: 0,a,b,kind\n0,1.5,-2,dog\n1,3,4000.25,cat\n");
  check_reads(",Unnamed: 0,a,b,kind\n0,0,1.5,-2,dog\n1,1,3,4000.25,cat\n");
  check_reads("\"a\" \"b\" \"kind\"\n\"7\" 1.5 -2 \"dog\"\n\"2\" 3 4000.25 \"cat\"\n");
  check_reads("a\tb\tkind\nRex\t1.5\t-2\tdog\nTom\t3\t4000.25\tcat\n");
  check_reads("a,b,kind\n1,1.5,-2,dog\n2,3,4000.25,cat\n", {.targets = {"kind"}});
  CHECK(features("\"x\"\n\"1\" 5\n\"2\" 6\n") == Tensor<float>({2, 1}, {5, 6}));
}

TEST_CASE("one label in two Unicode forms is not two classes") {
  check_refuses("x,kind\n1,caf\u00E9\n2,cafe\u0301\n3,tea\n", "line 3, column 2", "Unicode form");
  check_refuses("x,kind\n1,\uD55C\n2,\u1112\u1161\u11AB\n", "column 2", "Unicode form");
  check_refuses("x,kind\n1,\u304C\n2,\u304B\u3099\n", "column 2", "Unicode form");
  CHECK(read("x,kind\n1,caf\u00E9\n2,caf\u00E8\n3,cafe\n").class_names().size() == 3);
  CHECK(read("x,kind\n1,cafe\u0301\n2,cafe\u0300\n3,cafe\n").class_names().size() == 3);
  CHECK(read("x,kind\n1,\u304B\n2,\u304B\u3099\n").class_names().size() == 2);
}

TEST_CASE("a row with too many cells is refused for that reason") {
  const std::string wide = repeated("a,", 1 << 20) + "a\n";
  check_refuses(wide + "1,2\n", "line 1", "over 1048576 cells", {.separator = ','});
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
