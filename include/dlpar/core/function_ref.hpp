#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

namespace dlpar {

template <class Signature>
class FunctionRef;

/// A borrowed callable. Unlike `std::function` it never allocates, so a step may make one.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  FunctionRef() = default;

  template <class Function>
    requires(!std::same_as<Function, FunctionRef> && !std::is_function_v<Function> &&
             std::is_invocable_r_v<Result, const Function&, Arguments...>)
  FunctionRef(const Function& function)
      : object_(std::addressof(function)), call_([](const void* object, Arguments... arguments) {
          return static_cast<Result>(
              (*static_cast<const Function*>(object))(std::forward<Arguments>(arguments)...));
        }) {}

  /// POSIX lets the address of a function pass through `void*`.
  template <class Function>
    requires(std::is_function_v<Function> && std::is_invocable_r_v<Result, Function&, Arguments...>)
  FunctionRef(Function& function)
      : object_(reinterpret_cast<const void*>(&function)),
        call_([](const void* object, Arguments... arguments) {
          return static_cast<Result>(reinterpret_cast<Function*>(const_cast<void*>(object))(
              std::forward<Arguments>(arguments)...));
        }) {}

  explicit operator bool() const { return call_ != nullptr; }

  Result operator()(Arguments... arguments) const {
    return call_(object_, std::forward<Arguments>(arguments)...);
  }

 private:
  const void* object_ = nullptr;
  Result (*call_)(const void*, Arguments...) = nullptr;
};

}  // namespace dlpar
