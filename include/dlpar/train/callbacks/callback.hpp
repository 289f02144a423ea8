// How a program hears of a run, and has a say in it.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <type_traits>

#include <dlpar/train/progress.hpp>

namespace dlpar {

/// What a callback may return. If one worker's says `stop`, all stop after the same step.
enum class Control : std::uint8_t { proceed, stop };

namespace detail {

template <class C>
concept HearsStart = requires(C& callback, const Progress& now) { callback.on_start(now); };
template <class C>
concept HearsSteps = requires(C& callback, const Progress& now) { callback.on_step(now); };
template <class C>
concept HearsEpochs = requires(C& callback, const Progress& now) { callback.on_epoch(now); };
template <class C>
concept Hears = HearsStart<C> || HearsSteps<C> || HearsEpochs<C>;
template <class C>
concept MayHear =
    std::same_as<C, std::optional<typename C::value_type>> && Hears<typename C::value_type>;
template <class C>
concept HasState =
    requires(C& callback) { callback.load_state(std::string(callback.save_state())); };

// Whether a callback has a member function of that name, whatever it takes.
#define DLPAR_HAS(name)                                                       \
  (                                                                           \
      requires { &C::name; } || requires(C& callback) { callback.name(); } || \
      requires(C& callback, Progress& now) { callback.name(now); })

/// Refuses what looks like a hook, by its name here or in other libraries, but is never called.
template <class C>
constexpr void check_hooks() {
  static_assert(HearsStart<C> || !(DLPAR_HAS(on_start) || DLPAR_HAS(on_begin) ||
                                   DLPAR_HAS(onStart) || DLPAR_HAS(on_train_begin) ||
                                   DLPAR_HAS(on_train_start) || DLPAR_HAS(on_fit_start)),
                "this callback would never hear of the start: write on_start(const Progress&)");
  static_assert(HearsSteps<C> ||
                    !(DLPAR_HAS(on_step) || DLPAR_HAS(on_step_end) || DLPAR_HAS(onStep) ||
                      DLPAR_HAS(on_step_begin) || DLPAR_HAS(on_batch) || DLPAR_HAS(on_batch_end) ||
                      DLPAR_HAS(on_batch_begin) || DLPAR_HAS(on_train_batch_end)),
                "this callback would never hear of a step: write on_step(const Progress&)");
  static_assert(
      HearsEpochs<C> || !(DLPAR_HAS(on_epoch) || DLPAR_HAS(on_epoch_end) || DLPAR_HAS(onEpoch) ||
                          DLPAR_HAS(on_epochs) || DLPAR_HAS(on_epoch_begin) ||
                          DLPAR_HAS(on_epoch_start) || DLPAR_HAS(on_train_epoch_end)),
      "this callback would never hear of an epoch: write on_epoch(const Progress&)");
  static_assert(!(DLPAR_HAS(on_train_end) || DLPAR_HAS(on_fit_end) ||
                  requires(C& callback, Progress& now) { callback.on_end(now); }),
                "no callback hears of the end: do that work when fit has returned");
  static_assert(HasState<C> || !(DLPAR_HAS(save_state) || DLPAR_HAS(load_state)),
                "this callback's state would never be saved: write both std::string save_state() "
                "const and load_state(const std::string&)");
}

#undef DLPAR_HAS

}  // namespace detail

/// Callbacks run on every worker, so they may make collective calls, such as `evaluate`.
/// One or more of these, each returning `void` or `Control`:
///   on_start(const Progress&)      before the first step; in a resumed run, `step` is not 0
///   on_step(const Progress&)
///   on_epoch(const Progress&)
/// Optional, for what a checkpoint must keep. It is rank 0's that is kept.
///   std::string save_state() const;
///   void load_state(const std::string&);
/// A `std::optional` of one is a callback too. It must be empty on all workers or on none.
template <class C>
concept Callback = detail::Hears<C> || detail::MayHear<std::remove_cvref_t<C>>;

/// Makes a callback of a lambda: `OnStep{[](const Progress& progress) { ... }}`.
template <std::invocable<const Progress&> Function>
struct OnStep {
  Function on_step;
};
template <class Function>
OnStep(Function) -> OnStep<Function>;

template <std::invocable<const Progress&> Function>
struct OnEpoch {
  Function on_epoch;
};
template <class Function>
OnEpoch(Function) -> OnEpoch<Function>;

namespace detail {

enum class Moment : std::uint8_t { start, step, epoch };

/// For the library's callbacks that hold a file, however `fit` ends.
struct EndOfFit {};

/// A borrowed callback without its type.
struct Listener {
  template <class C>
    requires MayHear<std::remove_const_t<C>>
  static Listener of(C& maybe) {
    return maybe ? of(*maybe) : Listener{};
  }

  template <Hears C>
  static Listener of(C& callback) {
    using Mutable = std::remove_const_t<C>;
    static_assert(HearsStart<C> == HearsStart<Mutable> && HearsSteps<C> == HearsSteps<Mutable> &&
                      HearsEpochs<C> == HearsEpochs<Mutable> && HasState<C> == HasState<Mutable>,
                  "this callback changes itself, so it must not be const");
    check_hooks<Mutable>();
    Listener listener{const_cast<Mutable*>(&callback), &tell<C>};
    if constexpr (requires { callback.let_go(EndOfFit{}); })
      listener.let_go = [](void* self) { static_cast<C*>(self)->let_go(EndOfFit{}); };
    if constexpr (HasState<C>) {
      listener.save = [](void* self) { return std::string(static_cast<C*>(self)->save_state()); };
      listener.load = [](void* self, const std::string& state) {
        static_cast<C*>(self)->load_state(state);
      };
    }
    return listener;
  }

  template <class Call>
  static std::optional<Control> ask(Call call) {
    if constexpr (std::is_void_v<decltype(call())>) {
      call();
      return std::nullopt;
    } else {
      return Control{call()};
    }
  }

  template <class C>
  static std::optional<Control> tell(void* self, Moment moment, const Progress& now) {
    C& callback = *static_cast<C*>(self);
    if constexpr (HearsStart<C>) {
      if (moment == Moment::start) return ask([&] { return callback.on_start(now); });
    }
    if constexpr (HearsSteps<C>) {
      if (moment == Moment::step) return ask([&] { return callback.on_step(now); });
    }
    if constexpr (HearsEpochs<C>) {
      if (moment == Moment::epoch) return ask([&] { return callback.on_epoch(now); });
    }
    return std::nullopt;
  }

  void* callback = nullptr;
  /// Whether it answers follows from its type, so all workers know whether to compare answers.
  std::optional<Control> (*hear)(void*, Moment, const Progress&) = nullptr;
  std::string (*save)(void*) = nullptr;
  void (*load)(void*, const std::string&) = nullptr;
  void (*let_go)(void*) = nullptr;
};

inline std::size_t count_states(std::span<const Listener> listeners) {
  return std::ranges::count_if(listeners, [](const Listener& one) { return one.save != nullptr; });
}

}  // namespace detail
}  // namespace dlpar
