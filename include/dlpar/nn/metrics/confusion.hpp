#pragma once

#include <limits>
#include <optional>
#include <span>
#include <vector>

#include <dlpar/core/error.hpp>
#include <dlpar/core/index.hpp>

namespace dlpar {

/// How a classifier's answers compare with the labels: for each sample, token or pixel. All counts
/// are exact, and the same on every worker. A share of nothing is NaN.
class Confusion {
 public:
  static constexpr Index most_classes_in_matrix = 2048;

  Index classes() const { return classes_; }

  /// The matrix: how often a `label` got that `answer`. There is none if a sample can have several
  /// labels.
  Index count(Index label, Index answer) const {
    if (!has_matrix())
      throw Error(
          "there is no confusion matrix of several labels for each sample, or of over 2048 "
          "classes");
    return counts_[parts * classes_ + checked(label) * classes_ + checked(answer)];
  }
  bool has_matrix() const { return std::ssize(counts_) > parts * classes_; }

  /// How often that class is a label, how often it is an answer, and how often both.
  Index labels(Index of_class) const { return counts_[parts * checked(of_class)]; }
  Index answers(Index of_class) const { return counts_[parts * checked(of_class) + 1]; }
  Index hits(Index of_class) const { return counts_[parts * checked(of_class) + 2]; }

  double precision(Index of_class) const { return share(hits(of_class), answers(of_class)); }
  double recall(Index of_class) const { return share(hits(of_class), labels(of_class)); }
  /// Intersection over union.
  double iou(Index of_class) const { return share(hits(of_class), either(of_class)); }

  /// Over the classes that occur as a label or as an answer.
  double mean_iou() const {
    double sum = 0;
    Index present = 0;
    for (Index c = 0; c < classes_; ++c) {
      if (either(c) == 0) continue;
      sum += iou(c);
      ++present;
    }
    return present > 0 ? sum / static_cast<double>(present) : share(0, 0);
  }

  /// The share of all labels that were found.
  double accuracy() const {
    Index found = 0;
    Index all = 0;
    for (Index c = 0; c < classes_; ++c) {
      found += hits(c);
      all += labels(c);
    }
    return share(found, all);
  }

  bool operator==(const Confusion&) const = default;

  // For the library.

  Confusion(Index classes, bool has_one_label)
      : classes_(classes),
        counts_(classes *
                (parts + (has_one_label && classes <= most_classes_in_matrix ? classes : 0))) {}

  void add(std::optional<Index> label, std::optional<Index> answer) {
    if (label) ++counts_[parts * *label];
    if (answer) ++counts_[parts * *answer + 1];
    if (!label || !answer) return;
    if (*label == *answer) ++counts_[parts * *label + 2];
    if (has_matrix()) ++counts_[(parts + *label) * classes_ + *answer];
  }

  std::span<Index> counts() { return counts_; }

 private:
  static constexpr Index parts = 3;

  static double share(Index part, Index whole) {
    return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole)
                     : std::numeric_limits<double>::quiet_NaN();
  }

  Index either(Index of_class) const {
    return labels(of_class) + answers(of_class) - hits(of_class);
  }

  Index checked(Index of_class) const {
    if (of_class >= 0 && of_class < classes_) return of_class;
    throw Error(detail::text(of_class, " is not a class from 0 to ", classes_ - 1));
  }

  Index classes_;
  std::vector<Index> counts_;  // [class][labels, answers, hits], and then the matrix
};

}  // namespace dlpar
