// The exceptions that Dunnock throws. Every message names the file, operator or input, and the cause.
#pragma once

#include <stdexcept>

#define DUNNOCK_API __attribute__((visibility("default")))

namespace dunnock {

/// The base of every refusal.
class DUNNOCK_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The model cannot be read, or is not valid.
class DUNNOCK_API ModelError : public Error {
 public:
  using Error::Error;
};

/// The model is valid, but needs something that Dunnock does not have.
class DUNNOCK_API UnsupportedError : public Error {
 public:
  using Error::Error;
};

/// An input, an output buffer or an option is wrong.
class DUNNOCK_API InputError : public Error {
 public:
  using Error::Error;
};

/// A run could not finish: an index from the data is out of range, a device failed, or memory ran out.
class DUNNOCK_API RunError : public Error {
 public:
  using Error::Error;
};

}  // namespace dunnock
