#pragma once

#include <unistd.h>

#include "tests/support/process.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::test {

/// Its output is the page as it stands once Chromium has run its scripts.
inline Outcome show_in_browser(const std::string& page) {
  const Scratch scratch;
  Words browser{"chromium",
                "--headless",
                "--disable-gpu",
                "--no-first-run",
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-sync",
                "--disable-quic",
                "--user-data-dir=" + scratch.path("browser"),
                "--dump-dom",
                "file://" + scratch.write("page.html", page)};
  if (::geteuid() == 0) browser.emplace_back("--no-sandbox");
  return run(browser);
}

}  // namespace lockfilter::test
