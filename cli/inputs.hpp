// The tensors that a command feeds to its model.
#pragma once

#include <vector>

#include "options.hpp"

namespace dunnock::cli {

/// What to do about an input that has no file.
enum class Missing : uint8_t {
  refuse,
  invent,  ///< Seeded random numbers; or zeros for plain integers, which may be indices.
};

/// One tensor for each of the session's inputs. It says what it did to a picture or a sound.
std::vector<Tensor> load_inputs(const Session& session, const Options& options, Missing missing);

}  // namespace dunnock::cli
