// Work whose locks, stacks and times are known, for the tests and benchmarks of record.
//   protect ROUNDS SPINS   mprotect, under mmap_lock, then SPINS of user time, ROUNDS times
//   fight                  two threads mprotect, for ever
//   orphan                 the same for one, once the main thread has exited
//   touch                  minor faults, for ever
//   family                 a thread and a child named "sleeper" each nap 5 times for 20 ms
//   fault FILE PAGES       one major fault for each page of FILE, which is mapped at 0x10000000

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <string_view>
#include <thread>

namespace workload {

const std::size_t page_size = ::getpagesize();

[[gnu::noinline]] void spin(long count, int depth) {
  if (depth > 0) spin(count, depth - 1);
  for (long i = 0; depth == 0 && i < count; ++i) asm volatile("");
}

/// It makes the system call itself, since libc keeps no frame pointers.
[[gnu::noinline]] void flip(void* memory, std::size_t size, long protection) {
#ifdef __aarch64__
  asm volatile("mov x0, %0; mov x1, %1; mov x2, %2; mov x8, %3; svc 0"
               :
               : "r"(memory), "r"(size), "r"(protection), "i"(SYS_mprotect)
               : "x0", "x1", "x2", "x8", "memory");
  asm volatile("" ::: "x30");  // Or this function, which calls none, would have no frame.
#else
  long number = SYS_mprotect;
  asm volatile("syscall" : "+a"(number) : "D"(memory), "S"(size), "d"(protection) : "rcx", "r11", "memory");
#endif
}

[[gnu::noinline]] void protect(long rounds, long spins) {
  const std::size_t size = 4096 * page_size;
  ::prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  void* memory =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  for (long round = 0; round < rounds; ++round) {
    flip(memory, size, PROT_READ);
    flip(memory, size, PROT_READ | PROT_WRITE);
    spin(spins, 8);
  }
}

[[noreturn]] void touch() {
  const std::size_t size = 64 * page_size;
  void* memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  while (true) {
    for (std::size_t at = 0; at < size; at += page_size) static_cast<volatile char*>(memory)[at] = 1;
    ::madvise(memory, size, MADV_DONTNEED);
  }
}

void nap() {
  ::prctl(PR_SET_NAME, "sleeper");
  for (int i = 0; i < 5; ++i) ::usleep(20'000);
  ::prctl(PR_SET_NAME, "rested");
}

void family() {
  if (::fork() == 0) {
    nap();
    ::_exit(0);
  }
  std::thread(nap).join();
  ::wait(nullptr);
}

void fault(const char* path, std::size_t pages) {
  const int file = ::open(path, O_RDONLY);
  ::posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
  void* memory = ::mmap(reinterpret_cast<void*>(0x10000000), pages * page_size, PROT_READ,
                        MAP_SHARED | MAP_FIXED_NOREPLACE, file, 0);
  ::madvise(memory, pages * page_size, MADV_RANDOM);
  for (std::size_t page = 0; page < pages; ++page) static_cast<volatile char*>(memory)[page * page_size];
}

}  // namespace workload

int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  if (mode == "protect" && argc == 4) {
    workload::protect(std::atol(argv[2]), std::atol(argv[3]));
  } else if (mode == "fight") {
    std::thread(workload::protect, LONG_MAX, 1000).detach();
    workload::protect(LONG_MAX, 1000);
  } else if (mode == "orphan") {
    std::thread(workload::protect, LONG_MAX, 1000).detach();
    ::pthread_exit(nullptr);
  } else if (mode == "touch") {
    workload::touch();
  } else if (mode == "family") {
    workload::family();
  } else if (mode == "fault" && argc == 4) {
    workload::fault(argv[2], std::atol(argv[3]));
  } else {
    return 2;
  }
}
