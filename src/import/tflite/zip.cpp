#include "import/tflite/zip.hpp"

#include <minizip/unzip.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "base/watch.hpp"

namespace dunnock::import::tflite {

/// The file that minizip sees. Opening it makes a copy, which closing it deletes.
struct Zip::Cursor {
  std::span<const std::byte> bytes;
  ZPOS64_T position = 0;

  static Cursor& of(voidpf stream) { return *static_cast<Cursor*>(stream); }

  static voidpf open(voidpf /*context*/, const void* original, int /*mode*/) {
    return new Cursor(*static_cast<const Cursor*>(original));
  }
  static int close(voidpf /*context*/, voidpf stream) {
    delete &of(stream);
    return 0;
  }
  static uLong read(voidpf /*context*/, voidpf stream, void* to, uLong size) {
    const auto rest = of(stream).bytes.subspan(static_cast<size_t>(of(stream).position));
    const size_t count = std::min<size_t>(size, rest.size());
    std::copy_n(rest.data(), count, static_cast<std::byte*>(to));
    of(stream).position += count;
    return count;
  }
  static ZPOS64_T tell(voidpf /*context*/, voidpf stream) { return of(stream).position; }
  // NOLINTNEXTLINE(google-runtime-int): minizip's signature
  static long seek(voidpf /*context*/, voidpf stream, ZPOS64_T offset, int origin) {
    Cursor& cursor = of(stream);
    if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += cursor.position;
    if (origin == ZLIB_FILEFUNC_SEEK_END) offset += cursor.bytes.size();
    if (offset > cursor.bytes.size()) return -1;
    cursor.position = offset;
    return 0;
  }
  static int error(voidpf /*context*/, voidpf /*stream*/) { return 0; }
};

void Zip::Close::operator()(void* archive) const { unzClose(archive); }

Zip::Zip(std::span<const std::byte> bytes) {
  zlib_filefunc64_def functions{.zopen64_file = Cursor::open,
                                .zread_file = Cursor::read,
                                .ztell64_file = Cursor::tell,
                                .zseek64_file = Cursor::seek,
                                .zclose_file = Cursor::close,
                                .zerror_file = Cursor::error};
  const Cursor start{bytes};
  archive_.reset(unzOpen2_64(&start, &functions));
  if (!archive_) return;
  for (int status = unzGoToFirstFile(archive_.get()); status == UNZ_OK; status = unzGoToNextFile(archive_.get())) {
    constexpr size_t kLongestName = 255;  // The longest that minizip can look up.
    std::array<char, kLongestName + 1> name{};
    unzGetCurrentFileInfo64(archive_.get(), nullptr, name.data(), kLongestName, nullptr, 0, nullptr, 0);
    poll(kWorkPerOperator);
    names_.emplace_back(name.data());
  }
}

std::vector<std::byte> Zip::read(const std::string& name) {
  constexpr int kCaseSensitive = 1;
  constexpr size_t kChunk = size_t{1} << 16U;
  require(unzLocateFile(archive_.get(), name.c_str(), kCaseSensitive) == UNZ_OK, "the zip has no file '{}'", name);
  unz_file_info64 claimed{};
  unzGetCurrentFileInfo64(archive_.get(), &claimed, nullptr, 0, nullptr, 0, nullptr, 0);
  const Charge charge(text("unzipping '{}'", name).c_str(), claimed.uncompressed_size);
  std::vector<std::byte> data;
  int count = unzOpenCurrentFile(archive_.get()) == UNZ_OK ? 1 : -1;
  // Memory grows only with what is really there, which may not be more than the archive claims.
  while (count > 0) {
    const size_t done = data.size();
    if (done > claimed.uncompressed_size) break;
    poll();
    data.resize(done + kChunk);
    count = unzReadCurrentFile(archive_.get(), &data[done], kChunk);
    data.resize(done + static_cast<size_t>(std::max(count, 0)));
  }
  require(count == 0 && unzCloseCurrentFile(archive_.get()) == UNZ_OK, "'{}' in the zip is damaged", name);
  return data;
}

}  // namespace dunnock::import::tflite
