// What the fuzz targets share. A refusal is a right answer; any other exception, or a sanitizer's report, is a finding.
#pragma once

#include <filesystem>
#include <functional>
#include <random>
#include <string_view>

#include "dunnock/session.hpp"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace dunnock::fuzz {

using Random = std::minstd_rand;

inline std::string_view as_text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

/// Loads a model within tight limits, runs it a few times, and describes it. The backend, the open dimensions and the
/// inputs all follow from `contents`, so that a finding can be replayed.
void exercise(std::string_view contents, const std::function<Session(const SessionOptions&)>& load);
/// The same for the file's contents. They go through a file if they are long, or may name another.
void exercise(std::string_view contents);

/// Writes a file in a temporary folder that is the process's own, and returns its path.
std::filesystem::path write_file(const std::filesystem::path& name, std::string_view contents);

/// A small number, or one near a power of two, of either sign and at most `bits` bits.
int64_t awkward_number(Random& random, unsigned bits);

}  // namespace dunnock::fuzz
