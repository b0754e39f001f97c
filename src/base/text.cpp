#include "base/text.hpp"

#include "dunnock/limits.hpp"

namespace dunnock {

std::string detail::vformat(std::string_view pattern, std::format_args args) { return std::vformat(pattern, args); }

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
