// One step's source: templates from kernels/, the macros that specialise them, and the memory that they touch.
//
// Only numbers ever go into it. No name from a model does.
#pragma once

#include <functional>

#include "backends/opencl/compiler.hpp"
#include "backends/opencl/tiling.hpp"
#include "base/text.hpp"

namespace dunnock::opencl {

/// Which numbers are written into the source. The others are read from a table, so that one build serves them all.
enum class Baking : uint8_t {
  nothing,
  fixed,  ///< Those that stay the same when an input changes shape.
  everything,
};

/// Somewhere in one of a program's storages. The offset is in bytes.
struct Place {
  int32_t storage = -1;
  int64_t offset = 0;
};

enum class Access : uint8_t { read, write, untracked };

struct Pointer {
  Place place;
  Access access;
};

class Kernel {
 public:
  Kernel(std::string label, Baking baking, std::vector<std::string_view> templates)
      : name(std::move(label)), baking_(baking), templates_(std::move(templates)) {}

  std::string name;
  /// The macros that a Choice gives values to, and the tilings that the kernel has.
  std::vector<const char*> knobs;
  std::function<void(Offers&)> offer;
  /// Constants that it reads whole, and which are worth fetching beforehand.
  Place weights;
  size_t weight_bytes = 0;

  /// `macro` may have parameters, as in "F(x)".
  void define(std::string_view macro, std::string_view value);
  void define(std::string_view macro, int64_t value) { define(macro, text("({})", value)); }
  /// Functions and types, which go between the macros and the templates.
  void add_code(std::string_view code) { code_ += code; }

  // These return expressions.

  /// A number that depends on the shapes of the inputs.
  std::string size(int64_t value) { return number(value, Baking::everything); }
  /// One that does not.
  std::string fixed(int64_t value) { return number(value, Baking::fixed); }
  std::string real(float value, Baking needs = Baking::fixed);
  std::string pointer(Place place, std::string_view type, Access access = Access::read);
  /// The offset of the element of an array that is `position`th in row-major order.
  std::string offset_of(std::string_view position, Shape shape, Shape strides);

  const std::vector<Pointer>& pointers() const { return pointers_; }
  const std::vector<int32_t>& numbers() const { return numbers_; }
  /// Of all that decides how long its tilings take.
  Digest digest() const;

  /// The parameters that all its functions start with, and the same as arguments.
  std::string parameters() const;
  std::string arguments() const;
  /// Its functions, of which NAME_run computes a tile.
  Definition instantiate(const Choice& choice) const;

 private:
  std::string number(int64_t value, Baking needs);

  Baking baking_;
  std::vector<std::string_view> templates_;
  std::string macros_, code_;
  std::vector<Pointer> pointers_;
  std::vector<int32_t> numbers_;
};

/// A float as an exact expression.
std::string literal(float value);

/// A name for source text.
std::string name_for(std::string_view prefix, std::string_view source);

}  // namespace dunnock::opencl
