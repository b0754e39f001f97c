// Reads ONNX models.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "dunnock/file.hpp"
#include "import/request.hpp"

namespace dunnock::import {

/// Whether the bytes start as an ONNX model does. The format has no magic number, so ask the other formats first.
bool is_onnx(std::span<const std::byte> bytes);

std::shared_ptr<const Model> read_onnx(const Request& request);
FileInfo describe_onnx(const BlobPtr& blob);

/// The supported operators, sorted. Those outside the default domain are spelled "com.microsoft.QGemm".
std::vector<std::string> onnx_operators();

}  // namespace dunnock::import
