// A weighted sum of losses is one loss on the packed outputs. It gives each term a copy of its
// output and of its target, which travel as scalars.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include <dlpar/core/exact_cast.hpp>
#include <dlpar/core/field.hpp>
#include <dlpar/nn/losses/any_loss.hpp>

namespace dlpar {

/// A term of `Losses`.
template <std::copy_constructible L>
struct LossOn {
  detail::OwnedName output;
  L loss;
  double weight = 1;
};

template <class L>
LossOn(std::string_view, L, double = 1) -> LossOn<L>;

namespace detail {

struct LossTerm {
  AnyLoss loss;
  double weight;
  Index output;  ///< Its number.
  Index first_total = 0;
  /// From the targets of a sample as scalars. The result lasts until the next call.
  std::function<std::span<const std::byte>(std::span<const std::byte>)> convert_on_host = {};
  std::function<void(AnyBackend&, Index samples, const Buffer& from, Index stride,
                     const Buffer& to)>
      convert = {};
};

template <Backend B, class Target>
struct ConvertTargets {
  Entry<ConstValues<B>> from;
  typename B::template Span<Target> to;
  DLPAR_HOST_DEVICE void operator()(Cell c) const {
    to[c.index] = static_cast<Target>(from(c.row, c.column));
  }
};

template <Backend B, LossFor<B> L>
LossTerm erase_term(const LossOn<L>& given, Fields outputs) {
  using T = typename B::Scalar;
  using Target = typename L::template Target<T>;
  static_assert(std::is_arithmetic_v<Target>, "the targets of a loss in Losses are numbers");
  const Index output = find_field(outputs, given.output, "output");
  if (!is_finite(given.weight)) throw Error(text("the weight of a loss cannot be ", given.weight));
  LossTerm term{erase_loss<B>(given.loss, outputs[output].shape), given.weight, output};
  const Index count = term.loss.target_shape.elements();
  term.convert_on_host = [own = std::vector<Target>(count)](
                             std::span<const std::byte> bytes) mutable {
    std::ranges::transform(targets_in<T>(bytes).first(own.size()), own.begin(), exactly<Target, T>);
    return std::as_bytes(std::span(own));
  };
  term.convert = [count](AnyBackend& backend, Index samples, const Buffer& from, Index stride,
                         const Buffer& to) {
    native<B>(backend).for_each_cell(
        {1, samples, count},
        ConvertTargets<B, Target>{{typed<B>(from), stride}, typed<B, Target>(to)});
  };
  return term;
}

template <Backend B>
class LossSum {
  using T = typename B::Scalar;

 public:
  /// Of all of them together.
  static AnyLoss of(std::vector<LossTerm> terms, Fields outputs) {
    AnyLoss all;
    all.scratch = 0;
    for (LossTerm& term : terms) describe(term, outputs, all);
    all.target_shape = packed_shape(all.targets);
    all.target_type = NumberType::of<T>();
    all.target_bytes = all.target_shape.elements() * Index{sizeof(T)};
    all.is_weighted = all.totals > 0;
    const auto sum = std::make_shared<const LossSum>(
        LossSum{std::move(terms), all.judged, all.target_shape.elements()});
    all.evaluate = [sum](AnyBackend& backend, const AnyLossPass& pass) {
      sum->evaluate(backend, pass);
    };
    all.check = [sum](std::span<const std::byte> targets) { sum->check(targets); };
    all.add_to_totals = [sum](std::span<const std::byte> targets, std::span<double> totals) {
      sum->add_to_totals(targets, totals);
    };
    for (std::size_t t = 0; t < all.judged.size(); ++t) {
      if (sum->terms[t].loss.count)
        all.judged[t].count = [sum, t](std::span<const std::byte> targets) {
          return sum->count(t, targets);
        };
    }
    return all;
  }

  struct AddRows {
    static constexpr bool changes_each_step = true;

    ConstValues<B> from;
    Values<B> to;
    Index stride;
    T factor;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      to[c.row * stride + c.column] += factor * from[c.index];
    }
  };

  std::vector<LossTerm> terms;
  std::vector<JudgedOutput> judged;
  Index target_width;

 private:
  /// In scalars, and for each sample.
  static Index room_for_targets(const AnyLoss& loss) {
    return ceil_div(loss.target_bytes, Index{sizeof(T)});
  }

  static void describe(LossTerm& term, Fields outputs, AnyLoss& all) {
    const AnyLoss& loss = term.loss;
    const Field& output = outputs[term.output];
    const std::string_view name = output.name;
    const auto has_name = [&](const Field& target) {
      return std::string_view(target.name) == name;
    };
    const Index target = std::ranges::find_if(all.targets, has_name) - all.targets.begin();
    if (target == std::ssize(all.targets)) all.targets.push_back({name, loss.target_shape});
    if (all.targets[target].shape != loss.target_shape)
      throw ShapeError(text("the losses on \"", name, "\" share a target, but take ",
                            all.targets[target].shape, " and ", loss.target_shape));
    const JudgedOutput& alone = loss.judged[0];
    all.judged.push_back(
        {output, alone.labels, alone.ignored, loss.has_accuracy && loss.positions == 0,
         elements_of(outputs, term.output).begin, elements_of(all.targets, target).begin});
    term.first_total = std::exchange(all.totals, all.totals + loss.totals);
    all.scratch =
        std::max(all.scratch, room_for_targets(loss) + 3 * output.shape.elements() +
                                  (2 + loss.scratch) * std::max<Index>(loss.positions, 1) + 1);
    all.description += text(all.description.empty() ? "" : " + ", exact_text(term.weight), " x ",
                            loss.description, " on \"", name, '"');
  }

  std::span<const std::byte> targets_of(std::size_t t, std::span<const std::byte> all) const {
    return terms[t].convert_on_host(all.subspan(judged[t].first_target * sizeof(T)));
  }

  Index count(std::size_t t, std::span<const std::byte> targets) const {
    Index counted = 0;
    for (; !targets.empty(); targets = targets.subspan(target_width * sizeof(T)))
      counted += terms[t].loss.count(targets_of(t, targets));
    return counted;
  }

  void check(std::span<const std::byte> targets) const {
    for (std::size_t t = 0; t < terms.size(); ++t) {
      try {
        const std::span<const std::byte> own = targets_of(t, targets);
        if (terms[t].loss.check) terms[t].loss.check(own);
      } catch (const Error& error) {
        throw Error(text('"', std::string_view(judged[t].output.name), "\": ", error.what()));
      }
    }
  }

  void add_to_totals(std::span<const std::byte> targets, std::span<double> totals) const {
    for (std::size_t t = 0; t < terms.size(); ++t) {
      if (terms[t].loss.totals > 0)
        terms[t].loss.add_to_totals(targets_of(t, targets), totals.subspan(terms[t].first_total));
    }
  }

  void evaluate(AnyBackend& backend, const AnyLossPass& pass) const {
    if (pass.samples == 0) return;
    backend.zero(pass.losses);
    backend.zero(pass.gradient);
    native<B>(backend).for_each(pass.samples, Fill<Values<B>>{typed<B>(pass.ranks), infinite<T>()});
    for (Index t = 0; t < std::ssize(terms); ++t) {
      if (pass.only_output.value_or(t) == t) add_term(backend, pass, terms[t], judged[t]);
    }
  }

  void add_term(AnyBackend& backend, const AnyLossPass& pass, const LossTerm& term,
                const JudgedOutput& place) const {
    const AnyLoss& loss = term.loss;
    const Shape& shape = place.output.shape;
    const Index samples = pass.samples;
    const Index size = shape.elements();
    const Index rows = std::max<Index>(loss.positions, 1);
    Index used = 0;
    const auto take = [&](Index each) {
      const Index begin = std::exchange(used, used + samples * each);
      return pass.scratch[{begin, used}];
    };
    const auto from = [](const Buffer& all, Index first) { return all[{first, all.count}]; };

    const Buffer targets{
        take(room_for_targets(loss)).data, samples * loss.target_bytes, {}, pass.scratch.on_device};
    term.convert(backend, samples, from(pass.targets, place.first_target * Index{sizeof(T)}),
                 target_width, targets);
    // A loss for each pixel takes the channels last.
    const bool turns = loss.positions > 0 && shape.rank() == 3;
    const Buffer output = take(size);
    const Buffer logical = take(size);
    backend.copy_rows(samples, size, from(pass.output, place.first_output), pass.width,
                      turns ? logical : output, size);
    if (turns) backend.transpose(samples, shape[0], rows, logical, output);

    std::array<double, 3> totals{pass.totals[0]};
    std::copy_n(pass.totals.begin() + 1 + term.first_total, loss.totals, totals.begin() + 1);
    const AnyLossPass own{samples * rows,
                          size / rows,
                          {0, size / rows},
                          output,
                          targets,
                          take(rows),
                          take(rows),
                          take(loss.scratch * rows),
                          take(pass.gradient.count > 0 ? size : 0),
                          totals,
                          pass.stands_for,
                          pass.combine};
    loss.evaluate(backend, own);

    B& typed_backend = native<B>(backend);
    const Values<B> of_samples = typed<B>(take(1));
    // `Metrics` divide by the samples, or for one term by what that counts.
    const double factor =
        (pass.only_output ? totals.at(loss.count ? 1 : 0) : term.weight * totals[0]) /
        loss.divisor(totals);
    typed_backend.reduce_rows(rows, Entry<ConstValues<B>>{typed<B>(own.losses), rows}, Sum{}, T{},
                              of_samples);
    typed_backend.for_each_cell(
        {1, 1, samples}, AddRows{of_samples, typed<B>(pass.losses), 0, static_cast<T>(factor)});
    if (pass.only_output && place.has_accuracy) backend.copy(pass.ranks, own.ranks);
    if (pass.gradient.count == 0) return;
    if (turns) backend.transpose(samples, rows, shape[0], own.gradient, logical);
    typed_backend.for_each_cell(
        {1, samples, size}, AddRows{typed<B>(turns ? logical : own.gradient),
                                    typed<B>(from(pass.gradient, place.first_output)), pass.width,
                                    static_cast<T>(term.weight)});
  }
};

}  // namespace detail

/// A weighted sum of losses, each on a named output:
///
///   Losses{LossOn{"mask", BCEWithLogitsLoss{}}, LossOn{"kind", SoftmaxCrossEntropy{}, 0.5}}
///
/// Its targets are real numbers, class numbers too, side by side and named like the outputs.
template <std::copy_constructible... Ls>
  requires(sizeof...(Ls) > 0)
class Losses {
 public:
  template <class Scalar>
  using Target = Scalar;

  explicit Losses(const LossOn<Ls>&... terms) : terms_(terms...) {}

  // For the library.
  template <Backend B>
    requires(LossFor<Ls, B> && ...)
  detail::AnyLoss erased_for(detail::Fields outputs) const {
    return std::apply(
        [&](const LossOn<Ls>&... terms) {
          return detail::LossSum<B>::of({detail::erase_term<B>(terms, outputs)...}, outputs);
        },
        terms_);
  }

 private:
  std::tuple<LossOn<Ls>...> terms_;
};

}  // namespace dlpar
