// A small program to unwind: it sorts and formats numbers at the ends of call chains of varied depth.
// usage: small_program ROUNDS
#include <stdio.h>
#include <stdlib.h>

static unsigned state = 1;

static int compare(const void* left, const void* right) { return *(const int*)left - *(const int*)right; }

__attribute__((noinline)) static int work(void) {
  int numbers[64];
  for (int i = 0; i < 64; ++i) {
    for (int j = 0; j < 40; ++j) state = state * 1103515245 + 12345;
    numbers[i] = (int)(state >> 16);
  }
  qsort(numbers, 64, sizeof *numbers, compare);
  char text[32];
  return snprintf(text, sizeof text, "%d", numbers[0]);
}

static int left(int depth);

__attribute__((noinline)) static int right(int depth) {
  return (depth == 0 ? work() : left(depth - 1)) ^ depth;
}

__attribute__((noinline)) static int left(int depth) {
  if (depth == 0) return work();
  return (state >> (depth + 8) & 1 ? right(depth - 1) : left(depth - 1)) * 3 ^ depth;
}

int main(int argc, char** argv) {
  for (long rounds = argc > 1 ? atol(argv[1]) : 0; rounds > 0; --rounds)
    state += left((int)(4 + rounds % 16));
  return 0;
}
