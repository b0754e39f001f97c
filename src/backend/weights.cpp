#include "backend/weights.hpp"

namespace dunnock::backend {

WeightStore::Handle WeightStore::get(const Digest& digest, const std::function<Handle()>& make) {
  std::unique_lock lock(mutex_);
  if (Handle found = entries_[digest].lock()) return found;
  lock.unlock();
  Handle made = make();
  lock.lock();
  entries_[digest] = made;
  if (entries_.size() > sweep_at_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * entries_.size();
  }
  return made;
}

WeightStore::Handle WeightStore::copy_of(const ir::Constant& constant) {
  return get(constant.digest(), [&] { return hold(constant.copy()); });
}

}  // namespace dunnock::backend
