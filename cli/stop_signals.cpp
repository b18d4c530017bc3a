#include "cli/stop_signals.hpp"

#include <sys/signalfd.h>

#include <ctime>

#include "base/errors.hpp"

namespace lockfilter::cli {

sigset_t stop_signal_set() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  // Blocking a signal would undo nohup's ignoring it.
  struct sigaction hangup {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);
  return signals;
}

StopSignals::StopSignals() {
  const sigset_t signals = stop_signal_set();

  fd_.reset(::signalfd(-1, &signals, SFD_CLOEXEC));
  if (!fd_) throw errno_error("cannot watch for signals");
  ::sigprocmask(SIG_BLOCK, &signals, &original_mask_);
}

// The signals stay blocked, so that a second Ctrl-C cannot cut the closing summary short.
StopSignals::~StopSignals() {
  if (timer_) ::timer_delete(*timer_);
}

void StopSignals::stop_after(std::optional<Duration> duration) {
  if (!duration) return;
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGINT;
  timer_t timer{};
  if (::timer_create(CLOCK_MONOTONIC, &event, &timer) != 0) throw errno_error("cannot set a timer");
  timer_ = timer;
  const auto seconds = std::chrono::floor<std::chrono::seconds>(*duration);
  const itimerspec expiry{.it_value = {seconds.count(), (*duration - seconds).count()}};
  ::timer_settime(timer, 0, &expiry, nullptr);
}

StopSignals::Request read_signal(int signals) {
  signalfd_siginfo info{};
  if (TEMP_FAILURE_RETRY(::read(signals, &info, sizeof info)) < 0) throw errno_error("cannot read a signal");
  return {static_cast<int>(info.ssi_signo), info.ssi_code == SI_KERNEL};
}

}  // namespace lockfilter::cli
