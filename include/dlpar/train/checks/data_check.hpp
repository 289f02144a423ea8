// What each of a trainer's calls makes sure of first: that the data fits the network, and that all
// workers have the same. While they do, it allocates nothing and takes one short reduction.
#pragma once

#include <exception>
#include <functional>
#include <optional>

#include <dlpar/data/learnt_names.hpp>
#include <dlpar/runtime/worker.hpp>
#include <dlpar/train/checks/data_description.hpp>
#include <dlpar/train/checks/input_checks.hpp>

namespace dlpar::detail {

struct DataUse {
  const char* operation;
  Purpose purpose;
  Index batch = 1;
  std::optional<double> lr_factor = std::nullopt;  ///< Of a single step.
};

class DataCheck {
  using Data = AnyDataset;

 public:
  /// Collective: the data in the network's own order, or an error on all workers.
  Data accept(Worker& worker, const LearntNames& names, const Data& given, const DataUse& use) {
    Group& group = worker.world();
    Data data = given;
    std::exception_ptr failure;
    group.abort_on_failure([&] {
      try {
        data = names.match(given.arranged_as(worker.graph().inputs(), worker.loss().targets),
                           use.purpose == Purpose::train);
        check_own_targets(worker, data);
      } catch (const Error&) {
        failure = std::current_exception();
      }
    });
    if (group.size() > 1)
      compare_workers(
          group,
          failure ? given : given.arranged_as(worker.graph().inputs(), worker.loss().targets), use,
          has_right_shape(worker, data), failure);
    if (failure) std::rethrow_exception(failure);

    check_inputs(use.operation, use.batch, worker.graph().input_shape(), data.inputs.shape);
    if (has_right_shape(worker, data)) return data;
    throw ShapeError(text(use.operation, ": the loss takes targets of ", worker.loss().target_shape,
                          " for each sample, but the data has ", data.target_shape));
  }

 private:
  static bool has_right_shape(const Worker& worker, const Data& data) {
    return data.inputs.shape == worker.graph().input_shape() &&
           (!data.has_targets() || are_alike(data.target_shape, worker.loss().target_shape));
  }

  /// Now, and not after hours of training.
  static void check_own_targets(Worker& worker, const Data& data) {
    if (!data.has_targets() || !has_right_shape(worker, data)) return;
    if (!worker.loss().check && data.class_numbers.empty()) return;
    const Group& group = worker.world();
    worker.check_targets(data, Partition{data.size(), group.size()}[group.rank()]);
  }

  void compare_workers(Group& group, const Data& data, const DataUse& use, bool fits,
                       const std::exception_ptr& failure) {
    // A fit goes on to compare all its data, and a step has time only for its targets.
    const bool compares_inputs = use.purpose != Purpose::train;
    const DigestLimit& limit = data.inputs.is_slow ? brief_digest.on_disk : brief_digest.in_memory;
    Digest targets;
    Digest all;
    group.abort_on_failure([&] {
      if (failure || !fits) return;
      if (data.has_targets() && (compares_inputs || use.lr_factor))
        targets = digest_targets(data, limit, target_room_);
      if (compares_inputs) all = digest_samples(data, limit, input_room_);
    });
    Digest factor;
    factor.add_word(std::hash<float>{}(static_cast<float>(use.lr_factor.value_or(1))));
    const std::initializer_list<Setting> settings{{"the number of samples", data.size()},
                                                  {"the batch", use.batch},
                                                  {"whether the data has the right shape", fits}};
    for (const Setting& setting : settings) all.add_word(setting.value);
    all.add_word(targets.value());
    all.add_word(factor.value());
    all.add_word(failure ? 1 + group.rank() : 0);
    if (all_agree(group, use.operation, all)) return;

    const auto fail = [&] {
      if (failure) std::rethrow_exception(failure);
    };
    fail_together<Error>(group, fail, use.operation, settings);
    if (compares_inputs) {
      describe_together(group, use.operation, data, brief_digest);
    } else {
      require_agreement(group, use.operation,
                        {{"the targets of the whole batch", targets},
                         {"the factor on the learning rate", factor}});
    }
  }

  HostArray<std::byte> input_room_;
  HostArray<std::byte> target_room_;
};

}  // namespace dlpar::detail
