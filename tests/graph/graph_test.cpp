#include <dlpar/dlpar.hpp>

#include "support/check.hpp"

namespace test_of_graph_graph {

using namespace dlpar;
using Numbers = std::vector<Index>;

constexpr auto net =
    Sequential{Input{4}, Named{"in", Linear{3}}, Residual{Sequential{BatchNorm{}, ReLU{}}}};

TEST_CASE("a graph lists who makes and who reads each value, and whose each parameter is") {
  const detail::GraphBuilder<void> graph(net);
  REQUIRE(graph.nodes().size() == 4);
  CHECK(graph.values()[1].readers == Numbers{1, 3});
  CHECK(graph.nodes()[3].inputs == Numbers{3, 1});
  CHECK(graph.output() == graph.nodes()[3].output);
  CHECK(graph.nodes()[1].parameters == Range{2, 6});
  CHECK(graph.parameters()[5].name == "1.0.running_var");
  CHECK(graph.parameters()[5].node == 1);
  CHECK(graph.parameter_count() == net.parameter_count());
  CHECK(graph.flops() == net.flops());
}

TEST_CASE("a summary has each layer's output, parameters and FLOPs") {
  CHECK(net.summary() ==
        "layer       kind  output  parameters  FLOPs\n"
        "           Input     [4]           0      0\n"
        "in        Linear     [3]          15     24\n"
        "1.0    BatchNorm     [3]           6     21\n"
        "1.1         ReLU     [3]           0      3\n"
        "1            Sum     [3]           0      3\n"
        "total                             21     51\n");
}

}  // namespace test_of_graph_graph
