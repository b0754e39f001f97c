#include "backends/opencl/sequence.hpp"

namespace dunnock::opencl {
namespace {

/// Building one kernel takes more than linear time.
constexpr size_t kLongestChain = 400;
/// The ints of a cache line. A chain's counters have two.
constexpr size_t kLine = 32;

/// Every kernel has the table, its place in that, how often it has run, and some buffers with an offset into each.
Definition make_kernel(int items, size_t buffers, size_t scratch_bytes, const std::string& body) {
  std::string source = "(global int* table, uint table_at, uint launches";
  for (size_t i = 0; i < buffers; ++i) source += text(", global uchar* b{0}, uint at{0}", i);
  source += text(
      ") {{\n  local ulong4 memory[SPARE_SCRATCH / 2 + {}];\n  local uint4* scratch = (local uint4*)memory;\n{}}}\n",
      std::max<size_t>(ceil_div(scratch_bytes, 32), 1), body);
  const std::string name = name_for(text("kernel{}", items), source);
  return {name, text("kernel __attribute__((reqd_work_group_size({}, 1, 1))) void {}{}", items, name, source)};
}

template <class T>
void set_argument(const Device& device, cl_kernel kernel, size_t index, T value) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression)
  check(device.driver->SetKernelArg(kernel, static_cast<cl_uint>(index), sizeof value, &value), "set an argument");
}

}  // namespace

Interval interval_of(const Device& device, cl_event event) {
  const auto seconds = [&](cl_profiling_info when) {
    constexpr cl_ulong kPeriod = cl_ulong{1} << 52U;  // a double has no room for more than this
    return static_cast<double>(query<cl_ulong>(device.driver->GetEventProfilingInfo, event, when) % kPeriod) * 1e-9;
  };
  return {seconds(CL_PROFILING_COMMAND_START), seconds(CL_PROFILING_COMMAND_END)};
}

/// Writes the kernel that kernels/chain.cl describes.
class Sequence::ChainWriter {
 public:
  ChainWriter(Sequence& sequence, const Traits& traits, Baking baking, const Locate& locate)
      : sequence_(sequence), traits_(traits), baking_(baking), locate_(locate) {}

  void write(std::span<const Item> items, size_t first, size_t end) {
    std::vector<int32_t>& table = sequence_.table_;
    const size_t counters = round_up(table.size(), kLine);
    table.resize(counters + 2 * kLine);
    for (size_t i = first; i < end; ++i) {
      if (i > first && items[i].phase != items[i - 1].phase) phase_start_ = tickets_;
      if (i + 1 < end) warm(*items[i + 1].kernel);
      add_link(items[i], i);
    }
    const std::string start = text(R"(  global uint* counters = (global uint*)table + table_at;
  const uint done = launches * {0}, taken = launches * ({0} + (uint)get_num_groups(0));
  uint ticket = share_ticket(get_local_id(0) == 0 ? atomic_inc(counters) : 0, (local uint*)scratch, get_local_id(0));
)",
                                   number(tickets_));
    const int size = items[first].tiling.choice.items;
    source_.push_back(make_kernel(size, buffers_.size(), scratch_bytes_ + 32, start + links_));
    sequence_.launches_.push_back(
        {first, end, std::move(source_), size, traits_.units, static_cast<uint32_t>(counters), std::move(buffers_)});
  }

 private:
  std::string number(size_t value) {
    if (baking_ == Baking::everything) return text("{}u", value);
    sequence_.table_.push_back(static_cast<int32_t>(value));
    return text("(uint)table[{}]", sequence_.table_.size() - 1);
  }

  std::string pointer(const Place& place) {
    const Address address = locate_(place);
    const size_t index = std::ranges::find(buffers_, address.buffer, &Address::buffer) - buffers_.begin();
    if (index == buffers_.size()) buffers_.push_back({address.buffer, 0});
    return text("b{} + {}", index, number(address.offset));
  }

  void warm(const Kernel& kernel) {
    constexpr size_t kFewBytes = 32 << 10;
    constexpr size_t kMostBytes = 16 << 20;
    if (kernel.weight_bytes > kFewBytes)
      links_ += text("  warm({}, {}u);\n", pointer(kernel.weights), std::min(kernel.weight_bytes, kMostBytes));
  }

  void add_link(const Item& item, size_t index) {
    const Kernel& kernel = *item.kernel;
    const int64_t shares = std::min<int64_t>(item.tiling.tiles, traits_.units);
    const bool loops = baking_ != Baking::everything || shares < item.tiling.tiles;
    source_.push_back(kernel.instantiate(item.tiling.choice));
    const std::string name = source_.back().name + (loops ? "_shares" : "_share");
    // As a function of its own it is built once, however often the chain has it.
    source_.push_back({name, text("#define PASS {}\n__attribute__((noinline)) uint {}({}, SHARE_PARAMETERS) {{ "
                                  "DO_SHARE({}_run, {}) }}\n#undef PASS\n",
                                  kernel.arguments(), name, kernel.parameters(), source_.back().name, loops ? 1 : 0)});
    std::string arguments = text("table + {}", sequence_.add_numbers(kernel));
    for (const Pointer& each : kernel.pointers()) arguments += ", " + pointer(each.place);
    const std::string first = number(tickets_);
    tickets_ += shares;
    links_ += text(
        "  while (ticket - taken < {}) ticket = {}({}, ticket - taken - {}, {}, scratch, counters, done + {}, table + "
        "{});\n",
        number(tickets_), name, arguments, first, number(item.tiling.tiles), number(phase_start_), index);
    scratch_bytes_ = std::max(scratch_bytes_, item.tiling.scratch_bytes);
  }

  Sequence& sequence_;
  const Traits& traits_;
  Baking baking_;
  const Locate& locate_;
  KernelSource source_;
  std::string links_;
  std::vector<Address> buffers_;
  size_t tickets_ = 0, phase_start_ = 0, scratch_bytes_ = 0;
};

Sequence::Sequence(const Traits& traits, Baking baking, std::span<const Item> items, const Locate& locate)
    : item_count_(items.size()), table_(items.size()) {
  const auto chained = [&](size_t i) { return i < items.size() && items[i].tiling.choice.chained != 0; };
  for (size_t first = 0, end = 1; first < items.size(); first = end++) {
    while (chained(first) && chained(end) && end - first < kLongestChain) ++end;
    if (end - first > 1) {
      ChainWriter(*this, traits, baking, locate).write(items, first, end);
    } else {
      add_single(first, items[first], locate);
    }
  }
}

uint32_t Sequence::add_numbers(const Kernel& kernel) {
  if (kernel.numbers().empty()) return 0;
  table_.append_range(kernel.numbers());
  return static_cast<uint32_t>(table_.size() - kernel.numbers().size());
}

void Sequence::add_single(size_t index, Item item, const Locate& locate) {
  Choice& choice = item.tiling.choice;
  choice.chained = 0;
  Launch launch{index,        index + 1,         {item.kernel->instantiate(choice)},
                choice.items, item.tiling.tiles, add_numbers(*item.kernel)};
  std::string body = text("  {}_run(table + table_at", launch.source[0].name);
  for (const Pointer& pointer : item.kernel->pointers()) {
    body += text(", b{0} + at{0}", launch.addresses.size());
    launch.addresses.push_back(locate(pointer.place));
  }
  body += ", get_group_id(0), get_local_id(0), scratch + SPARE_SCRATCH, 0);\n";
  launch.source.push_back(make_kernel(choice.items, launch.addresses.size(), item.tiling.scratch_bytes, body));
  launches_.push_back(std::move(launch));
}

void Sequence::build(const Device& device, Compiler& compiler, cl_command_queue queue,
                     std::span<Sequence* const> sequences) {
  std::vector<const KernelSource*> sources;
  for (const Sequence* sequence : sequences) {
    for (const Launch& launch : sequence->launches_) sources.push_back(&launch.source);
  }
  compiler.build(sources);
  for (Sequence* sequence : sequences) {
    if (sequence->launches_.empty()) continue;
    const size_t bytes = sequence->table_.size() * sizeof(int32_t);
    sequence->device_ = &device;
    sequence->table_buffer_ = device.allocate(bytes);
    device.write(queue, sequence->table_buffer_.get(), 0, sequence->table_.data(), bytes, true);
    for (Launch& launch : sequence->launches_) {
      launch.kernel = compiler.instantiate(launch.source.back().name, launch.items);
      launch.source = {};
      launch.bound.resize(launch.addresses.size());
      set_argument(device, launch.kernel.get(), 0, sequence->table_buffer_.get());
      set_argument(device, launch.kernel.get(), 1, launch.table_at);
      for (size_t i = 0; i < launch.addresses.size(); ++i)
        set_argument(device, launch.kernel.get(), 4 + 2 * i, static_cast<cl_uint>(launch.addresses[i].offset));
    }
  }
}

void Sequence::launch(size_t index, cl_command_queue queue, std::span<const cl_mem> buffers, cl_event* event) {
  Launch& launch = launches_[index];
  cl_kernel kernel = launch.kernel.get();
  set_argument(*device_, kernel, 2, launch.count);
  for (size_t i = 0; i < launch.addresses.size(); ++i) {
    cl_mem buffer = buffers[launch.addresses[i].buffer];
    if (launch.bound[i] == buffer) continue;
    set_argument(*device_, kernel, 3 + 2 * i, buffer);
    launch.bound[i] = buffer;
  }
  const size_t group = launch.items;
  const size_t all = group * launch.groups;
  check(device_->driver->EnqueueNDRangeKernel(queue, kernel, 1, nullptr, &all, &group, 0, nullptr, event),
        "launch a kernel");
  ++launch.count;
}

void Sequence::unbind() {
  for (Launch& launch : launches_) std::ranges::fill(launch.bound, nullptr);
}

std::vector<uint32_t> Sequence::read_stamps(cl_command_queue queue) const {
  std::vector<uint32_t> stamps(item_count_);
  if (stamps.empty()) return stamps;
  device_->read(queue, table_buffer_.get(), 0, stamps.data(), stamps.size() * sizeof(uint32_t));
  device_->finish(queue);
  return stamps;
}

}  // namespace dunnock::opencl
