// A search space over the members of a struct of your own.
#pragma once

#include <concepts>
#include <functional>
#include <ostream>
#include <set>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <dlpar/tune/dimension.hpp>
#include <dlpar/tune/footprint.hpp>

namespace dlpar::tune {

/// A member of `Settings`, and the values that it may take.
template <class Settings>
struct Setting {
  Dimension dimension;
  std::function<void(Settings&, double value)> assign;
};

}  // namespace dlpar::tune

namespace dlpar::detail {

template <class Settings, class Number>
tune::Setting<Settings> number_setting(tune::Dimension dimension, Number Settings::* member) {
  return {std::move(dimension),
          [member](Settings& all, double value) { all.*member = static_cast<Number>(value); }};
}

/// What cannot be printed goes by its place.
template <class T>
std::string option_label(const T& option, std::size_t place) {
  if constexpr (std::same_as<T, bool>) {
    return option ? "true" : "false";
  } else if constexpr (std::floating_point<T>) {
    return exact_text(static_cast<double>(option));
  } else if constexpr (std::integral<T> || std::is_enum_v<T>) {
    return text(static_cast<Index>(option));
  } else if constexpr (std::convertible_to<T, std::string_view>) {
    return std::string(std::string_view(option));
  } else {
    return text("option ", place);
  }
}

}  // namespace dlpar::detail

namespace dlpar::tune {

template <class Settings, std::floating_point Real>
Setting<Settings> uniform(std::string name, Real Settings::* member, double low, double high) {
  return detail::number_setting({std::move(name), Dimension::Kind::uniform, low, high}, member);
}

/// Each factor of ten is as likely as the next.
template <class Settings, std::floating_point Real>
Setting<Settings> log_uniform(std::string name, Real Settings::* member, double low, double high) {
  return detail::number_setting({std::move(name), Dimension::Kind::log_uniform, low, high}, member);
}

/// Both ends are included.
template <class Settings, std::integral Integer>
Setting<Settings> integer(std::string name, Integer Settings::* member,
                          std::type_identity_t<Integer> low, std::type_identity_t<Integer> high) {
  return detail::number_setting({std::move(name), Dimension::Kind::integer,
                                 static_cast<double>(low), static_cast<double>(high)},
                                member);
}

template <class Settings, std::copyable T>
Setting<Settings> choice(std::string name, T Settings::* member,
                         const std::vector<std::type_identity_t<T>>& options) {
  Dimension dimension{std::move(name), Dimension::Kind::choice, 0,
                      static_cast<double>(options.size()) - 1};
  for (const T& option : options)
    dimension.options.push_back(detail::option_label(option, dimension.options.size()));
  return {dimension, [member, options](Settings& all, double value) {
            all.*member = options[static_cast<std::size_t>(value)];
          }};
}

/// Members that are not named keep their defaults.
template <std::default_initializable Settings>
class Space {
 public:
  Space(std::initializer_list<Setting<Settings>> settings) : Space(std::vector(settings)) {}

  explicit Space(std::vector<Setting<Settings>> settings) : settings_(std::move(settings)) {
    if (settings_.empty()) throw Error("a space needs a setting");
    std::set<std::string> names;
    for (const Setting<Settings>& setting : settings_) {
      const Dimension& dimension = dimensions_.emplace_back(setting.dimension);
      detail::validate(dimension);
      if (!names.insert(dimension.name).second)
        throw Error(detail::text("two settings are named \"", dimension.name, '"'));
    }
  }

  const std::vector<Dimension>& dimensions() const { return dimensions_; }

  Settings at(const Point& point) const {
    if (!detail::is_point(point, dimensions_.size()))
      throw Error(detail::text("a point needs ", dimensions_.size(), " coordinates from 0 to 1"));
    Settings all{};
    for (std::size_t i = 0; i < point.size(); ++i)
      settings_[i].assign(all, dimensions_[i].value_at(point[i]));
    return all;
  }

  // For the library.

  const detail::Constraint& constraint() const { return constraint_; }

  void constrain(detail::Constraint constraint) {
    if (constraint_) throw Error("a space takes one budget, and this one has it already");
    constraint_ = std::move(constraint);
  }

 private:
  std::vector<Setting<Settings>> settings_;
  std::vector<Dimension> dimensions_;
  detail::Constraint constraint_;
};

}  // namespace dlpar::tune
