// "culprit" keeps a mutex from "client". It prints one line once it is under way.
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void take_turns(const char* name, unsigned hold_us) {
  prctl(PR_SET_NAME, name);
  for (;;) {
    pthread_mutex_lock(&mutex);
    if (hold_us > 0) usleep(hold_us);
    pthread_mutex_unlock(&mutex);
    usleep(2000);
  }
}

static void* be_culprit(void* unused) {
  take_turns("culprit", 50000);
  return unused;
}

int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, be_culprit, NULL);
  puts("ready");
  fflush(stdout);
  take_turns("client", 0);
}
