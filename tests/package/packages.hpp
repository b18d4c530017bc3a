// The packages that "./dev package" made, unpacked outside the checkout.
#pragma once

#include <string>

#include "tests/support/process.hpp"

namespace lockfilter::test {

inline const std::string deb_path = LOCKFILTER_BINARY_DIR "/lockfilter_" LOCKFILTER_VERSION "_amd64.deb";
inline const std::string tarball_name = "lockfilter-" LOCKFILTER_VERSION "-linux-x86_64";
inline const std::string tarball_path = LOCKFILTER_BINARY_DIR "/" + tarball_name + ".tar.gz";

/// Each is the folder that has bin/ and lib/.
const std::string& deb_prefix();
const std::string& tarball_prefix();

/// Runs bash, with -e, in a fresh folder. `arguments` are $1 and on.
Outcome script(const std::string& text, const Words& arguments = {});

}  // namespace lockfilter::test
