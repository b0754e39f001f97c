#include "import/tflite/operators/table.hpp"

#include <algorithm>

#include "import/tflite/reader.hpp"

namespace dunnock::import {
namespace tflite {
namespace {

const Rows& all_operators() {
  static const Rows kRows = [] {
    Rows rows;
    for (const auto part :
         {control_operators, detection_operators, elementwise_operators, indexing_operators, linear_operators,
          movement_operators, recurrent_operators, reduce_operators, slicing_operators, spatial_operators}) {
      std::ranges::copy(part(), std::back_inserter(rows));
    }
    return rows;
  }();
  return kRows;
}

}  // namespace

const Row* find_operator(Code code, std::string_view custom) {
  const Rows& rows = all_operators();
  const auto row = std::ranges::find_if(rows, [&](const Row& r) { return r.code == code && r.custom == custom; });
  return row == rows.end() ? nullptr : &*row;
}

}  // namespace tflite

TfliteOperators tflite_operators() {
  TfliteOperators names;
  for (const tflite::Row& row : tflite::all_operators()) {
    if (row.code == tflite::Code::CUSTOM) {
      names.custom.emplace_back(row.custom);
    } else {
      (row.code < tflite::Code::ADD ? names.circle : names.builtin).emplace_back(EnumNameCode(row.code));
    }
  }
  for (auto* list : {&names.builtin, &names.circle, &names.custom}) std::ranges::sort(*list);
  return names;
}

}  // namespace dunnock::import
