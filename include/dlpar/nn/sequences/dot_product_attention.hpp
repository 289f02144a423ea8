// The part of attention between its projections. Its inputs are queries, keys and values.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <dlpar/backend/attention.hpp>
#include <dlpar/graph/stage.hpp>
#include <dlpar/nn/sequences/padding.hpp>

namespace dlpar::detail {

template <Backend B>
class AttentionStage final : public Stage<B> {
  using T = typename B::Scalar;
  using Array = typename B::template Array<T>;

 public:
  AttentionStage(B& backend, const AttentionProblem& problem, const AttentionDropout<T>& dropout)
      : backend_(backend), problem_(problem), dropout_(dropout), operation_(backend, problem) {}

  Needs prepare(const Workload& workload) override {
    return {.saved = workload.rows(problem_.tokens) * problem_.heads(),
            .forward_scratch = operation_.scratch_size(workload.samples),
            .backward_scratch = operation_.scratch_size(workload.samples)};
  }

  void forward(const Pass<B>& pass) override {
    AttentionPass<B> own = operands_of(pass);
    if (pass.workload.continues) {
      own.queries = pass.workload.rows(problem_.tokens);
      own.keys = pass.workload.rows_before + own.queries;
      own.k = remember(keys_, own.k, problem_.key_width(), own.keys);
      own.v = remember(values_, own.v, problem_.key_width(), own.keys);
      if (!own.tokens.empty()) own.tokens = remember(tokens_, own.tokens, 1, own.keys);
    }
    operation_.forward(own);
  }

  void backward(const Pass<B>& pass) override { operation_.backward(operands_of(pass)); }

 private:
  AttentionPass<B> operands_of(const Pass<B>& pass) const {
    AttentionDropout<T> dropout = pass.workload.is_random() ? dropout_ : AttentionDropout<T>{};
    dropout.random = pass.random;
    return {pass.samples,
            problem_.tokens,
            problem_.tokens,
            pass.input,
            pass.other_inputs[0],
            pass.other_inputs[1],
            pass.other_inputs[2],
            pass.output,
            pass.saved,
            pass.scratch,
            pass.places,
            dropout,
            pass.output_gradient,
            pass.input_gradient,
            pass.other_gradients[0],
            pass.other_gradients[1]};
  }

  /// Puts the `latest` rows at the end of the first so many, and returns those.
  ConstValues<B> remember(Array& cache, ConstValues<B> latest, Index width, Index rows) const {
    if (cache.size() == 0) cache = backend_.template allocate<T>(problem_.tokens * width);
    backend_.copy_rows(1, std::ssize(latest), latest, 0,
                       cache.span().subspan(rows * width - std::ssize(latest)), 0);
    return cache.span().first(rows * width);
  }

  B& backend_;
  AttentionProblem problem_;
  AttentionDropout<T> dropout_;
  typename B::Attention operation_;
  // Of a sample that is continued.
  Array keys_;
  Array values_;
  Array tokens_;
};

struct DotProductAttention {
  static constexpr std::string_view name = "Attention";
  static constexpr std::string_view stored_as = "DotProductAttention";
  static constexpr Divisible divisible = Divisible::heads;

  Index heads;
  Index key_heads;
  bool causal;
  double dropout;
  std::optional<Index> padding_token;

  constexpr Index head_groups() const { return key_heads; }
  constexpr TokenUse token_use() const {
    return causal ? TokenUse::in_order : TokenUse::all_together;
  }

  constexpr Shape output_shape(const Shape& queries) const {
    if (!(dropout >= 0 && dropout <= 1)) throw ShapeError("dropout must be from 0 to 1");
    require_sequence(queries);
    if (heads < 1 || key_heads < 1 || heads % key_heads != 0 || queries[1] % heads != 0)
      throw ShapeError("key_heads must divide heads, and those the features");
    return queries;
  }

  constexpr Index flops(const Shape& queries) const {
    return 2 * queries.elements() * (causal ? queries[0] + 1 : 2 * queries[0]);
  }

  std::string settings() const {
    return with_padding(
        list_settings({{"heads", heads}, {"key_heads", key_heads}, {"causal", causal}}),
        padding_token);
  }

  std::string training_settings() const { return list_settings({{"dropout", dropout}}); }

  void list_fields(FieldsOf<DotProductAttention> field) {
    field("heads", heads)("key_heads", key_heads)("causal", causal)("dropout", dropout)(
        "padding_token", padding_token);
  }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    using T = typename B::Scalar;
    const Index tokens = setup.input[0];
    const Index size = setup.input[1] / heads;
    const Index in_group = heads / key_heads;
    const AttentionProblem own{setup.outputs.size() / size / in_group,
                               in_group,
                               size,
                               tokens,
                               causal,
                               padding_token.value_or(-1)};
    return std::make_unique<AttentionStage<B>>(
        setup.backend, own,
        AttentionDropout<T>{Random(), static_cast<float>(dropout),
                            static_cast<T>(dropout < 1 ? 1 / (1 - dropout) : 0),
                            setup.outputs.begin / size, heads, tokens});
  }
};

}  // namespace dlpar::detail
