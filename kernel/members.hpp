// The members of the kernel's structs that each part of why, blame and watch reads by name. A kernel can
// rename any of them, and a part that lacks one must be off and say so, not find nothing.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "filter/attach/live_machine.hpp"

namespace lockfilter::kernel {

struct Reader {
  std::string_view subject;  ///< "waits for work items"
  /// Such as "inode.i_sb", with blanks between. "a|b" means either, and "?a" that it can do without.
  std::string members;
  std::string_view module;         ///< The one that has some of these structs, unless it is built in,
  std::string_view module_struct;  ///< and one of those.
};

/// What UserMemory, Paths and Objects read. Each kind of wait has its own besides.
extern const Reader user_memory_reader, paths_reader, objects_reader;

/// The types that it needs. Null if its module is not loaded, or has no BTF.
const kallsyms::Types* types_for(const Reader& reader, const LiveMachine& machine);

/// "this kernel's struct inode has no member i_sb". Nothing if it lacks none.
std::optional<std::string> lack_of(const Reader& reader, const kallsyms::Types& types);
/// The warning for a reader that is off for that reason.
std::string warning_about(const Reader& reader, const std::string& lack);
/// One for each of these that is off.
std::vector<std::string> warnings_about(std::span<const Reader* const> readers, const LiveMachine& machine);

}  // namespace lockfilter::kernel
