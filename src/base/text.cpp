// The only file that compiles fmt's implementation, so that the library needs no fmt at run time.
#define FMT_HEADER_ONLY
#include "base/text.hpp"

#include <fmt/format.h>

#include "dunnock/limits.hpp"

namespace dunnock {

std::string detail::vformat(fmt::string_view pattern, fmt::format_args args) { return fmt::vformat(pattern, args); }

void rethrow_within(const std::string& context) {
  const auto message = [&](const Error& error) { return context + ": " + error.what(); };
  try {
    throw;
  } catch (const ModelError& error) {
    throw ModelError(message(error));
  } catch (const UnsupportedError& error) {
    throw UnsupportedError(message(error));
  } catch (const InputError& error) {
    throw InputError(message(error));
  } catch (const LimitError& error) {
    throw LimitError(message(error));
  } catch (const CancelledError& error) {
    throw CancelledError(message(error));
  } catch (const RunError& error) {
    throw RunError(message(error));
  } catch (const Error& error) {
    throw Error(message(error));
  }
}

}  // namespace dunnock
