#include "profile/unwind/binary.hpp"

#include "base/text.hpp"
#include "lockfilter/error.hpp"

namespace lockfilter::unwind {

Binary::Binary(std::shared_ptr<const BinaryFile> file, std::string path, std::uint32_t serial,
               std::shared_ptr<HelperThread> reader)
    : file_(std::move(file)), path_(std::move(path)), serial_(serial), reader_(std::move(reader)) {}

Binary::Binary(Fd file, std::string path, std::uint32_t serial)
    : Binary(std::make_shared<BinaryFile>(std::move(file)), std::move(path), serial,
             std::make_shared<HelperThread>()) {}

Binary::~Binary() {
  eh_frame_.reset();
  reader_->await(reader_->start([file = std::move(file_)]() mutable { file.reset(); }));
}

template <class Read>
std::optional<std::invoke_result_t<Read>> Binary::read_table(Read read) {
  if (is_stuck_) return std::nullopt;
  if (overwritten()) {
    warning_ = formatted("{} was overwritten before its unwind tables were read", path_);
    return std::nullopt;
  }
  auto table = reader_->try_call(std::move(read));
  is_stuck_ = !table;
  if (is_stuck_) warning_ = formatted("the unwind tables of {} could not be read in time", path_);
  return table;
}

void Binary::read_sframe() {
  const BinaryFile::Segment place = *file_->layout().sframe;
  try {
    if (auto section = read_table([file = file_, place] { return file->read(place); }))
      sframe_.emplace(std::move(*section), place.address);
  } catch (const Error& error) {
    warning_ = formatted("ignoring the SFrame section of {}: {}", path_, error.what());
  }
}

const EhFrame& Binary::eh_frame() {
  if (!eh_frame_) eh_frame_ = read_table([file = file_] { return file->read_eh_frame(); });
  if (!eh_frame_) eh_frame_.emplace(nullptr);
  return *eh_frame_;
}

std::optional<FrameRule> Binary::sframe_rule(std::uint64_t offset) {
  const BinaryFile::Layout& layout = file_->layout();
  // GNU ld 2.46 describes .plt.got as if its one jump came after a push.
  if (layout.plt_got.contains(offset) || layout.plt_sec.contains(offset)) return std::nullopt;
  if (layout.sframe && !std::exchange(has_read_sframe_, true)) read_sframe();
  const auto address = address_of(offset);
  return address && sframe_ ? sframe_->rule_at(*address) : std::nullopt;
}

std::optional<FrameRule> Binary::eh_frame_rule(std::uint64_t offset) {
  const auto address = address_of(offset);
  return address ? eh_frame().rule_at(*address) : std::nullopt;
}

std::optional<FrameRule> Binary::conventional_rule(std::uint64_t offset) const {
  const BinaryFile::Layout& layout = file_->layout();
  constexpr std::uint64_t start_up_size = 64;
  if (const auto address = address_of(offset); address && *address - layout.entry < start_up_size) {
    return FrameRule{.source = RuleSource::convention, .outermost = true};
  }
  if (!layout.plt.contains(offset) && !layout.plt_sec.contains(offset) && !layout.plt_got.contains(offset))
    return std::nullopt;

  const int used = arch::stack_used_in_plt(offset - layout.plt.offset, layout.plt.contains(offset));
  return FrameRule{.cfa = Recovery::value(reg::sp, used),
                   .pc = return_address_at_entry,
                   .fp = Recovery::value(reg::fp),
                   .source = RuleSource::convention};
}

std::optional<Recovery> Binary::recovery(std::uint64_t offset, std::uint8_t register_number) {
  const auto address = address_of(offset);
  return address ? eh_frame().recovery_at(*address, register_number) : std::nullopt;
}

}  // namespace lockfilter::unwind
