// Formatting of messages, and throwing them.
#pragma once

#include <format>
#include <string>
#include <type_traits>
#include <utility>

#include "dunnock/error.hpp"

namespace dunnock {
namespace detail {

/// Out of line, so that only one file compiles the formatters.
std::string vformat(std::string_view pattern, std::format_args args);

/// Anything with a `to_string` of its own is formatted through that.
template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (requires { to_string(value); }) {
    return to_string(value);
  } else {
    return (value);
  }
}

template <class... Args>
using Pattern = std::format_string<decltype(printable(std::declval<const Args&>()))...>;

}  // namespace detail

template <class... Args>
std::string text(detail::Pattern<Args...> pattern, const Args&... args) {
  return [&](const auto&... shown) {
    return detail::vformat(pattern.get(), std::make_format_args(shown...));
  }(detail::printable(args)...);
}

template <class E = ModelError, class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(detail::Pattern<Args...> pattern, const Args&... args) {
  throw E(text<Args...>(pattern, args...));
}

/// Throws unless `condition` holds. The message is only formatted then.
template <class E = ModelError, class... Args>
void require(bool condition, detail::Pattern<Args...> pattern, const Args&... args) {
  if (!condition) fail<E, Args...>(pattern, args...);
}

/// Call in a `catch (const Error&)`: throws an error of the same class, with "`context`: " before its message.
[[noreturn]] void rethrow_within(const std::string& context);

/// The items, each as `show` gives it, with `separator` between them.
template <class Range, class Show>
std::string join(const Range& items, std::string_view separator, Show show) {
  std::string out;
  bool first = true;
  for (const auto& item : items) {
    if (!std::exchange(first, false)) out += separator;
    out += show(item);
  }
  return out;
}

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  return join(items, separator, [](const auto& item) { return text("{}", item); });
}

}  // namespace dunnock
