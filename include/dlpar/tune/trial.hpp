#pragma once

#include <concepts>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include <dlpar/comm/group.hpp>
#include <dlpar/core/description.hpp>
#include <dlpar/tune/dimension.hpp>
#include <dlpar/tune/methods.hpp>

namespace dlpar::tune {

/// `train_to(resource)` trains on until it has had that much in all, and returns its loss.
/// On a group of workers all calls are collective, and it is rank 0's loss that counts.
/// Optional, so that a search refuses a method with another:
///   Index max_resource() const;
template <class T>
concept Trial = requires(T& trial, Index resource) {
  { trial.train_to(resource) } -> std::convertible_to<double>;
};

/// One that can wait on disk. `save` makes a file or a folder of that name; `load` is called on a
/// new trial with the same settings.
template <class T>
concept SavableTrial = Trial<T> && requires(T& trial, const std::filesystem::path& path) {
  trial.save(path);
  trial.load(path);
};

}  // namespace dlpar::tune

namespace dlpar::detail {

template <class T>
concept KnowsItsResource = requires(const T& trial) {
  { trial.max_resource() } -> std::convertible_to<Index>;
};

/// One that says what it trains, and on what. A search asks once, and then tells each not to
/// bother.
template <class T>
concept DescribedTrial = requires(T& trial) {
  { trial.describe() } -> std::same_as<Description>;
  trial.skip_descriptions();
};

class AnyTrial {
 public:
  virtual ~AnyTrial() = default;
  virtual double train_to(Index resource) = 0;
  virtual std::optional<Index> max_resource() const = 0;
  /// Both are only for a `SavableTrial`.
  virtual void save(const std::filesystem::path& path) = 0;
  virtual void load(const std::filesystem::path& path) = 0;
  /// Both do nothing unless it is a `DescribedTrial`.
  virtual Description describe() = 0;
  virtual void skip_descriptions() = 0;
};

/// `T` may be a reference.
template <tune::Trial T>
class TrialOf : public AnyTrial {
 public:
  /// Made in place, so a trial need not be movable.
  explicit TrialOf(const std::invocable auto& make) : trial_(make()) {}

  double train_to(Index resource) override {
    return static_cast<double>(trial_.train_to(resource));
  }
  std::optional<Index> max_resource() const override {
    if constexpr (KnowsItsResource<T>) {
      return trial_.max_resource();
    } else {
      return std::nullopt;
    }
  }
  void save([[maybe_unused]] const std::filesystem::path& path) override {
    if constexpr (tune::SavableTrial<T>) trial_.save(path);
  }
  void load([[maybe_unused]] const std::filesystem::path& path) override {
    if constexpr (tune::SavableTrial<T>) trial_.load(path);
  }
  Description describe() override {
    if constexpr (DescribedTrial<T>) return trial_.describe();
    return {};
  }
  void skip_descriptions() override {
    if constexpr (DescribedTrial<T>) trial_.skip_descriptions();
  }

 private:
  T trial_;
};

using MakeTrial = FunctionRef<std::unique_ptr<AnyTrial>(const tune::Point&, Group&)>;

/// Takes a new trial through the rungs that an earlier one has climbed, one by one as that did.
inline void retrain(AnyTrial& trial, std::span<const tune::Rung> rungs) {
  for (const tune::Rung& rung : rungs) trial.train_to(rung.resource);
}

}  // namespace dlpar::detail
