// Loading and running. All of `run` is here, because a Python frame would cost more than a tiny model does.
#include "dunnock/session.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <unistd.h>

#include "arrays.hpp"
#include "bindings.hpp"
#include "dunnock/builder.hpp"
#include "dunnock/file.hpp"
#include "dunnock/report.hpp"
#include "dunnock/spelling.hpp"

namespace dunnock::python {
namespace {

using namespace nb::literals;

/// A model's inputs or its outputs, with their names as Python strings.
class Ports {
 public:
  Ports(const char* kind, const std::vector<TensorInfo>& tensors) : kind_(kind), tensors_(tensors) {
    for (const TensorInfo& tensor : tensors) names_.push_back(to_str(tensor.name));
  }

  size_t size() const { return names_.size(); }
  nb::handle name(size_t i) const { return names_[i]; }
  DType dtype(size_t i) const { return tensors_[i].dtype; }
  Role role(size_t i) const { return {kind_, tensors_[i].name}; }

  /// One object for each port, null where a mapping leaves it out. `given` is a mapping by name, a list or tuple in
  /// order, or the one array itself.
  std::vector<nb::object> match(nb::handle given) const {
    if (PyDict_Check(given.ptr())) return by_name(nb::borrow<nb::dict>(given));
    const bool listed = PyList_Check(given.ptr()) || PyTuple_Check(given.ptr());
    if (!listed && !is_array(given) && nb::hasattr(given, "keys"))
      return by_name(nb::borrow<nb::dict>(nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(given)));
    const size_t count = listed ? nb::len(given) : 1;
    if (count != size()) {
      throw InputError("got " + std::to_string(count) + " " + kind_ + (count == 1 ? "" : "s") + ", but " + expected());
    }
    std::vector<nb::object> items(count);
    for (size_t i = 0; i < count; ++i) items[i] = nb::borrow(listed ? PySequence_Fast_GET_ITEM(given.ptr(), i) : given);
    return items;
  }

 private:
  std::vector<nb::object> by_name(const nb::dict& given) const {
    std::vector<nb::object> items(size());
    size_t found = 0;
    for (size_t i = 0; i < size(); ++i) {
      items[i] = nb::borrow(PyDict_GetItem(given.ptr(), names_[i].ptr()));
      found += items[i].is_valid() ? 1 : 0;
    }
    if (found >= given.size()) return items;
    for (const nb::handle key : given.keys()) {
      if (std::ranges::any_of(names_, [&](const nb::str& name) { return name.equal(key); })) continue;
      std::vector<std::string> names;
      for (const TensorInfo& tensor : tensors_) names.push_back(tensor.name);
      throw InputError(std::string("there is no ") + kind_ + " " + nb::repr(key).c_str() +
                       did_you_mean(nb::str(key).c_str(), names) + ": " + expected());
    }
    return items;
  }

  std::string expected() const {
    std::string out = "the model has " + std::to_string(size());
    for (size_t i = 0; i < size(); ++i) out += (i == 0 ? " ('" : ", '") + tensors_[i].name + "'";
    return size() == 0 ? out : out + ")";
  }

  const char* kind_;
  const std::vector<TensorInfo>& tensors_;
  std::vector<nb::str> names_;
};

/// The tensors of one run, and the arrays that keep their memory alive.
struct Operands {
  std::vector<nb::object> arrays;
  std::vector<Tensor> tensors;
};

/// Runs Python's signal handlers, and says whether one raised, as that of Ctrl-C does. Only the main thread has them.
bool is_interrupted() {
  if (gettid() != getpid()) return false;
  const nb::gil_scoped_acquire gil;
  return PyErr_CheckSignals() != 0;
}

/// If the function raises, the run stops with that exception.
bool says_to_stop(nb::handle cancelled) {
  const nb::gil_scoped_acquire gil;
  const nb::object answer = nb::steal(PyObject_CallNoArgs(cancelled.ptr()));
  return !answer.is_valid() || PyObject_IsTrue(answer.ptr()) != 0;
}

/// A stream, and the session that it came from, which may be the same object.
class Runner {
 public:
  template <class Source>
  Runner(const Source& source, const SessionOptions& options)
      : session_(without_gil([&] { return std::make_shared<Session>(source, options); })), stream_(session_) {}
  explicit Runner(const Runner* parent)
      : session_(parent->session_), stream_(std::make_shared<Stream>(session_->stream())) {}

  const Session& session() const { return *session_; }
  void reset() { stream_->reset(); }
  void cancel() { stream_->cancel(); }

  nb::dict state() const {
    nb::dict arrays;
    for (const auto& [name, tensor] : without_gil([&] { return stream_->state(); }))
      arrays[to_str(name)] = to_array(tensor);
    return arrays;
  }

  void set_state(const std::map<std::string, nb::object>& arrays) {
    std::map<std::string, Tensor> state;
    std::vector<Borrowed> held;
    for (const auto& [name, array] : arrays)
      state[name] = held.emplace_back(borrow_input(array, DType::f32, {"the state", name})).tensor;
    without_gil([&] { stream_->set_state(state); });
  }

  nb::dict run(nb::handle inputs, nb::handle outputs, std::optional<double> timeout, nb::handle cancelled) {
    if (timeout && *timeout <= 0) throw InputError("timeout must be a positive number of seconds, or None");
    if (!cancelled.is_none() && PyCallable_Check(cancelled.ptr()) == 0)
      throw InputError("cancelled must be a function, or None");
    const Operands in = gather(inputs);
    Operands out{{}, std::vector<Tensor>(outputs_.size())};
    std::vector<nb::object> buffers;
    if (!outputs.is_none()) {
      buffers = outputs_.match(outputs);
      out.arrays.resize(buffers.size());
      for (size_t i = 0; i < buffers.size(); ++i) {
        if (!buffers[i].is_valid() || buffers[i].is_none()) continue;
        auto [tensor, array] = borrow_output(buffers[i], outputs_.role(i));
        out.tensors[i] = std::move(tensor);
        out.arrays[i] = std::move(array);
      }
    }
    RunOptions options{timeout.value_or(0)};
    if (!cancelled.is_none()) options.cancelled = [cancelled] { return says_to_stop(cancelled); };
    without_gil([&] { stream_->run(in.tensors, out.tensors, options); });
    nb::dict results;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const bool given = !buffers.empty() && out.arrays[i].is_valid();
      if (given) write_back(buffers[i], out.arrays[i]);
      results[outputs_.name(i)] = given ? buffers[i] : to_array(out.tensors[i]);
    }
    return results;
  }

  std::string profile(nb::handle inputs) {
    const Operands in = gather(inputs);
    return without_gil([&] { return to_json(stream_->profile(in.tensors)); });
  }

 private:
  Operands gather(nb::handle inputs) const {
    Operands in{inputs_.match(inputs), {}};
    in.tensors.reserve(inputs_.size());
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!in.arrays[i].is_valid()) inputs_.role(i).refuse("is missing");
      auto [tensor, array] = borrow_input(in.arrays[i], inputs_.dtype(i), inputs_.role(i));
      in.tensors.push_back(std::move(tensor));
      in.arrays[i] = std::move(array);
    }
    return in;
  }

  std::shared_ptr<Session> session_;
  std::shared_ptr<Stream> stream_;
  Ports inputs_{"input", session_->inputs()}, outputs_{"output", session_->outputs()};
};

constexpr const char* kRunDoc = R"(Runs the model, and returns its outputs by name, in the model's order.

`inputs` is a mapping by name, a list in the model's order, or the one array of a model that has one input. Arrays are
read in place where their layout allows, and must have the input's own dtype.

`outputs` gives arrays to write into, in the same ways. They are returned, and any that is left out is allocated. New
arrays never alias an input or a later result.

After `timeout` seconds the run stops with a CancelledError. So it does once `cancelled()` is true, which a long run
asks every 50 ms or so. `cancel` and Ctrl-C stop it too.

Other Python threads go on during the run. If it fails, the state of a streaming model stays as it was.)";

}  // namespace

void bind_session(nb::module_& module) {
  nb::enum_<Precision>(module, "Precision").value("fp32", Precision::fp32).value("fp16", Precision::fp16);

  nb::class_<Limits>(module, "Limits")
      .def_rw("rank", &Limits::rank)
      .def_rw("operators", &Limits::operators)
      .def_rw("nesting", &Limits::nesting)
      .def_rw("memory", &Limits::memory)
      .def_rw("seconds", &Limits::seconds);

  nb::class_<SessionOptions>(module, "Options")
      .def("__init__", [](SessionOptions* self) { new (self) SessionOptions{.cancelled = is_interrupted}; })
      .def_rw("limits", &SessionOptions::limits)
      .def_rw("backends", &SessionOptions::backends)
      .def_rw("threads", &SessionOptions::threads)
      .def_rw("precision", &SessionOptions::precision)
      .def_rw("shapes", &SessionOptions::shapes)
      .def_rw("any_shapes", &SessionOptions::any_shapes)
      .def_rw("outputs", &SessionOptions::outputs)
      .def_rw("signature", &SessionOptions::signature)
      .def_rw("max_rewrites", &SessionOptions::max_rewrites)
      .def_rw("device", &SessionOptions::device)
      .def_rw("opencl_library", &SessionOptions::opencl_library)
      .def_rw("cache_dir", &SessionOptions::cache_dir);

  const auto released = nb::call_guard<nb::gil_scoped_release>();
  nb::class_<Runner>(module, "Runner")
      .def("__init__", [](Runner* self, const Builder& builder,
                          const SessionOptions& options) { new (self) Runner(builder.model(), options); })
      .def(nb::init<const ModelFile&, const SessionOptions&>())
      .def(nb::init<const Runner*>())
      .def("run", &Runner::run, "inputs"_a.none(), "outputs"_a = nb::none(), "timeout"_a = nb::none(),
           "cancelled"_a = nb::none(), kRunDoc)
      .def("cancel", &Runner::cancel, "From another thread: stops the runs that have begun, with a CancelledError.")
      .def("reset", &Runner::reset, "Returns the state of a streaming model to what it was at load.")
      .def("state", &Runner::state, "A copy of the state that runs have left so far, by name.")
      .def("set_state", &Runner::set_state, "state"_a,
           "Takes up what `state` gave, on any stream of the same file. Whatever it does not name is reset.")
      .def(
          "_prepare",
          [](const Runner& self, const std::vector<Shape>& shapes) { return self.session().prepare(shapes); }, released)
      .def("_self_contained", [](const Runner& self) { return self.session().self_contained(); })
      .def("_profile_json", &Runner::profile, "inputs"_a.none())
      .def("_warnings",
           [](const Runner& self) {
             nb::list out;
             for (const std::string& warning : self.session().warnings()) out.append(to_str(warning));
             return out;
           })
      .def("_info_json", [](const Runner& self) { return to_json(self.session().info()); })
      .def(
          "_plan_json", [](const Runner& self) { return to_json(self.session().plan()); }, released)
      .def(
          "_plan_dot", [](const Runner& self) { return to_dot(self.session().plan()); }, released)
      .def("_metadata", [](const Runner& self) {
        nb::dict out;
        for (const auto& [key, value] : self.session().metadata())
          out[to_str(key)] = nb::bytes(value.data(), value.size());
        return out;
      });
}

}  // namespace dunnock::python
