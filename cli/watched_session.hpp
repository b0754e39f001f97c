#pragma once

#include "dunnock/session.hpp"
#include "terminal.hpp"

namespace dunnock::cli {

/// A session that prints its warnings: once it has loaded, and any later ones when it ends.
class WatchedSession : public Session {
 public:
  WatchedSession(const std::filesystem::path& path, const SessionOptions& options) : Session(path, options) { show(); }
  WatchedSession(const WatchedSession&) = delete;
  WatchedSession& operator=(const WatchedSession&) = delete;
  ~WatchedSession() { show(); }

 private:
  void show() {
    for (const std::vector<std::string> all = warnings(); shown_ < all.size(); ++shown_) warn(all[shown_]);
  }

  size_t shown_ = 0;
};

}  // namespace dunnock::cli
