// Stands in for dlopen in the static binary, where loading a library that was built for another libc could
// crash. libdw asks for libdebuginfod, and does without.
void* __wrap_dlopen(const char* file, int flags) {
  (void)file;
  (void)flags;
  return 0;
}
