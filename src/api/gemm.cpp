// Planning and running a matrix product.
#include "dunnock/gemm.hpp"

#include <list>

#include "api/backends.hpp"
#include "api/engine.hpp"
#include "api/gemm_graph.hpp"
#include "base/pages.hpp"

namespace dunnock {
namespace {

using api::GemmViews;
using api::kRoles;
using api::Role;
using enum api::Role;

/// How many sets of shapes a Gemm keeps plans for, and how many sets of options `gemm` keeps a Gemm for.
constexpr size_t kMostPlans = 32, kMostOptions = 8;

const std::string kName = "gemm";
const TensorView kAbsent;

/// The values that were last asked for. Any number of threads may use it.
template <class Value, size_t kCapacity>
class Recent {
 public:
  template <class Matches, class Make>
  std::shared_ptr<const Value> get(Matches matches, Make make) {
    if (auto found = find(matches)) return found;
    const std::lock_guard making(making_);
    if (auto found = find(matches)) return found;
    // Values are made and destroyed outside the mutex, which a fork waits for.
    std::list<std::shared_ptr<const Value>> aside{std::make_shared<Value>(make())};
    const std::lock_guard lock(mutex_);
    values_.splice(values_.begin(), aside);
    if (values_.size() > kCapacity) aside.splice(aside.begin(), values_, std::prev(values_.end()));
    return values_.front();
  }

  std::shared_ptr<const Value> latest() {
    const std::lock_guard lock(mutex_);
    return values_.empty() ? nullptr : values_.front();
  }

 private:
  template <class Matches>
  std::shared_ptr<const Value> find(Matches matches) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(values_, [&](const auto& value) { return matches(*value); });
    if (found == values_.end()) return nullptr;
    values_.splice(values_.begin(), values_, found);
    return values_.front();
  }

  Turn making_;
  Mutex mutex_;
  std::list<std::shared_ptr<const Value>> values_;
};

/// All that is decided by the operands' types, shapes and strides.
struct Prepared {
  struct Piece {
    std::shared_ptr<const runtime::Plan> plan;
    std::array<int64_t, kRoles> offsets;  ///< In bytes.
  };

  std::array<TensorView, kRoles> forms;
  std::array<size_t, kRoles> extents{};  ///< In bytes.
  DType dtype = DType::f32;
  Shape shape;
  std::vector<Piece> pieces;
  size_t arena_bytes = 0;

  /// Anything else is planned anew, and so checked.
  bool suits(const GemmViews& views) const {
    return std::ranges::equal(forms, views, [](const TensorView& form, const TensorView* view) {
      return form.dtype == view->dtype && form.shape == view->shape && form.strides == view->strides &&
             (form.data == nullptr) == (view->data == nullptr) &&
             (reinterpret_cast<uintptr_t>(view->data) & (size_of(view->dtype) - 1)) == 0;
    });
  }

  bool overlaps_out(const GemmViews& views, Role role) const {
    const auto start = [&](Role r) { return reinterpret_cast<uintptr_t>(views[r]->data); };
    return start(role) < start(kOut) + extents[kOut] && start(kOut) < start(role) + extents[role];
  }
};

/// One for each thread, which all products share. It grows to what the largest needs.
std::byte* arena_of(size_t bytes) {
  thread_local Tensor arena;
  if (!arena || std::cmp_less(arena.shape()[0], bytes)) {
    arena = {};
    arena = allocate_filled(bytes);
  }
  return static_cast<std::byte*>(arena.data());
}

}  // namespace

struct Gemm::Impl {
  explicit Impl(const GemmOptions& given)
      : options(given),
        environment{
            nullptr,
            api::make_backends({.backends = {given.backend}, .threads = given.threads, .precision = given.precision})} {
  }

  void keep(Role role, const TensorView& view) {
    const Shape strides = api::checked_strides(view, role);
    const Tensor dense(view.dtype, view.shape);
    copy_strided(dense.data(), dense_strides(view.shape), view.data, strides, view.shape, size_of(view.dtype));
    constants[role] = ir::Constant::of(dense);
    kept[role] = constants[role]->load(view.dtype, view.shape);
  }

  Prepared prepare(const GemmViews& views) {
    const api::GemmShapes shapes = api::arrange(views, options);
    Prepared prepared{.dtype = api::result_type(views, options), .shape = shapes.result};
    for (const Role role : {kA, kB, kBias, kC, kOut}) {
      const TensorView& view = prepared.forms[role] = *views[role];
      if (view && view.shape.elements() > 0)
        prepared.extents[role] = (last_offset(view.shape, api::checked_strides(view, role)) + 1) * size_of(view.dtype);
    }
    for (const api::GemmPiece& piece : shapes.pieces) {
      const auto alike = [&](const api::GemmPiece& p) {
        return p.shapes == piece.shapes && p.strides == piece.strides;
      };
      const size_t first = std::ranges::find_if(shapes.pieces, alike) - shapes.pieces.begin();
      Prepared::Piece planned{first < prepared.pieces.size() ? prepared.pieces[first].plan : compile(piece, views),
                              piece.offsets};
      for (const Role role : {kA, kC, kOut})
        planned.offsets[role] *= static_cast<int64_t>(size_of(role == kA ? views[kA]->dtype : prepared.dtype));
      prepared.arena_bytes = std::max(prepared.arena_bytes, planned.plan->arena_bytes());
      prepared.pieces.push_back(std::move(planned));
    }
    return prepared;
  }

  std::shared_ptr<const runtime::Plan> compile(const api::GemmPiece& piece, const GemmViews& views) {
    try {
      auto [graph, edges] = api::make_graph(piece, views, constants, options);
      return std::make_shared<runtime::Plan>(std::move(graph), environment, edges);
    } catch (const ModelError& error) {
      throw InputError(error.what());  // the graph is made of the caller's options
    }
  }

  Tensor run(GemmViews views) {
    const std::shared_ptr<const Prepared> prepared =
        plans.get([&](const Prepared& p) { return p.suits(views); }, [&] { return prepare(views); });
    for (const Role role : {kA, kB, kBias, kC}) {
      if (prepared->overlaps_out(views, role)) return run_aside(views);
    }
    Tensor result = *views[kOut] ? Tensor() : Tensor(prepared->dtype, prepared->shape);
    std::byte* const arena = arena_of(prepared->arena_bytes);
    for (const auto& [plan, offsets] : prepared->pieces) {
      std::array<void*, kRoles> inputs;
      size_t count = 0;
      for (const Role role : {kA, kB, kBias, kC}) {
        if (*views[role] && !constants[role]) inputs[count++] = static_cast<char*>(views[role]->data) + offsets[role];
      }
      void* const output = static_cast<char*>(result ? result.data() : views[kOut]->data) + offsets[kOut];
      plan->run(inputs.data(), &output, arena, nullptr);
    }
    return result;
  }

  /// For an output that shares memory with an operand.
  Tensor run_aside(GemmViews views) {
    const TensorView& out = *views[kOut];
    const Tensor aside(out.dtype, out.shape);
    const TensorView view = aside;
    views[kOut] = &view;
    run(views);
    copy_strided(out.data, api::checked_strides(out, kOut), aside.data(), dense_strides(out.shape), out.shape,
                 size_of(out.dtype));
    return {};
  }

  GemmOptions options;
  runtime::Environment environment;
  std::array<ir::ConstantPtr, kRoles> constants;
  std::array<TensorView, kRoles> kept;
  Recent<Prepared, kMostPlans> plans;
};

Gemm::Gemm(const GemmOptions& options)
    : impl_(api::naming_errors(kName, [&] { return std::make_shared<Impl>(options); })) {}

Gemm::Gemm(const TensorView& b, const TensorView& bias, const GemmOptions& options) : Gemm(options) {
  api::naming_errors(kName, [&] {
    impl_->keep(kB, b);
    if (bias) impl_->keep(kBias, bias);
  });
}

Tensor Gemm::run(const GemmOperands& operands) const {
  return api::naming_errors(kName, [&] {
    GemmViews views{&operands.a, &operands.b, &operands.bias, &operands.c, &operands.out};
    if (impl_->options.beta == 0) views[kC] = &kAbsent;
    for (const Role role : {kB, kBias}) {
      if (!impl_->constants[role]) continue;
      require<InputError>(!*views[role], "{} was given when this product was made", role == kB ? "b" : "bias");
      views[role] = &impl_->kept[role];
    }
    return impl_->run(views);
  });
}

PlanInfo Gemm::plan() const {
  PlanInfo report;
  if (const std::shared_ptr<const Prepared> latest = impl_->plans.latest()) {
    for (const Prepared::Piece& piece : latest->pieces) piece.plan->describe(report);
  }
  return report;
}

Tensor gemm(const GemmOperands& operands, const GemmOptions& options) {
  using Entry = std::pair<GemmOptions, Gemm>;
  static auto& recent = *new Recent<Entry, kMostOptions>;  // never destroyed, since a device's driver may go first
  const auto matches = [&](const Entry& entry) { return entry.first == options; };
  return recent.get(matches, [&] { return Entry{options, Gemm(options)}; })->second.run(operands);
}

}  // namespace dunnock
