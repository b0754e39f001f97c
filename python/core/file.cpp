// An open file and its listing, for pickling and for the drop-ins.
#include "dunnock/file.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include "arrays.hpp"
#include "bindings.hpp"
#include "dunnock/report.hpp"

namespace dunnock::python {
namespace {

nb::dict as_text(const std::map<std::string, std::string>& entries) {
  nb::dict out;
  for (const auto& [key, value] : entries) out[to_str(key)] = to_str(value);
  return out;
}

}  // namespace

void bind_file(nb::module_& module) {
  nb::class_<FileTensor>(module, "FileTensor")
      .def_ro("numeric", &FileTensor::numeric)
      .def_ro("variable", &FileTensor::variable)
      .def("info_json", [](const FileTensor& self) { return to_json(self.info); })
      .def("contents", [](const FileTensor& self) { return self.contents ? to_array(self.contents()) : nb::none(); });
  nb::class_<FileOperator>(module, "FileOperator")
      .def_prop_ro("type", [](const FileOperator& self) { return to_str(self.type); })
      .def_ro("inputs", &FileOperator::inputs)
      .def_ro("outputs", &FileOperator::outputs);
  nb::class_<FileGraph>(module, "FileGraph")
      .def_ro("tensors", &FileGraph::tensors)
      .def_ro("operators", &FileGraph::operators)
      .def_ro("inputs", &FileGraph::inputs)
      .def_ro("outputs", &FileGraph::outputs);
  nb::class_<FileSignature>(module, "FileSignature")
      .def_ro("name", &FileSignature::name)
      .def_ro("graph", &FileSignature::graph)
      .def_ro("inputs", &FileSignature::inputs)
      .def_ro("outputs", &FileSignature::outputs);
  nb::class_<FileInfo>(module, "FileInfo")
      .def_ro("format", &FileInfo::format)
      .def_ro("graphs", &FileInfo::graphs)
      .def_ro("signatures", &FileInfo::signatures)
      .def_prop_ro("header", [](const FileInfo& self) { return as_text(self.header); })
      .def_prop_ro("metadata", [](const FileInfo& self) { return as_text(self.metadata); });

  nb::class_<ModelFile>(module, "ModelFile")
      .def("__init__",
           [](ModelFile* self, const nb::bytes& model) {
             new (self) ModelFile(std::span(static_cast<const std::byte*>(model.data()), model.size()));
           })
      .def(nb::init<const std::filesystem::path&>())
      .def("path", &ModelFile::path)
      .def("describe", &ModelFile::describe, nb::call_guard<nb::gil_scoped_release>())
      .def("__bytes__", [](const ModelFile& self) {
        const std::vector<std::byte> bytes = self.bytes();
        return nb::bytes(bytes.data(), bytes.size());
      });
}

}  // namespace dunnock::python
