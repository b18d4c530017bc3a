// Each variable is one way in which a kernel uses a lock, or seems to.
struct mutex {
  long words[4];
};

#define FUNCTION(name) \
  __attribute__((noinline)) void name(void* lock) { __asm__ volatile("# " #name : : "r"(lock) : "memory"); }
// Keeps the compiler from learning which registers these leave alone.
#define OPAQUE(name) __attribute__((weak)) FUNCTION(name)

OPAQUE(_stext)
OPAQUE(mutex_lock)
OPAQUE(mutex_unlock)
OPAQUE(down_read)
OPAQUE(up_read)
OPAQUE(_raw_spin_lock)
OPAQUE(_raw_spin_lock_irq)
OPAQUE(other)
OPAQUE(__ubsan_handle_out_of_bounds)

struct mutex plain, tail_called, kept_in_register, chosen_a, chosen_b, disputed, mutex, untaken_mutex;
struct mutex many_mutex[8];
struct {
  long words[5];
} misleading_mutex;
struct {
  struct mutex lock;
  long count;
} wrapper;
struct {
  long count;
  struct mutex lock;
} container;
struct {
  void* pointer;
  long padding[3];
} pointer_to_mutex;
int always_irq, sometimes_irq;
long bystander;
// As if the compiler had put its unnamed description of a check after the lock.
struct {
  struct mutex lock;
  long check[4];
} before_a_check;
struct mutex renamed __asm__("renamed.llvm.123");

void takes_plain(void) {
  other(&bystander);
  mutex_lock(&plain);
  mutex_unlock(&plain);
}

void ends_in_a_jump(void) { mutex_lock(&tail_called); }

void keeps_it_across_calls(int count) {
  struct mutex* lock = &kept_in_register;
  __asm__("" : "+r"(lock));
  while (count-- > 0) other(0);
  mutex_lock(lock);
}

void chooses(int first) { mutex_lock(first ? &chosen_a : &chosen_b); }

void takes_the_rest(void) {
  mutex_lock(&disputed);
  down_read(&disputed);
  down_read(&misleading_mutex);
  mutex_lock(&mutex);
  mutex_lock(pointer_to_mutex.pointer);
  mutex_lock(&wrapper.lock);
  wrapper.count++;
  mutex_lock(&container.lock);
  mutex_lock(&before_a_check.lock);
  __ubsan_handle_out_of_bounds(before_a_check.check);
  mutex_lock(&renamed);
  _raw_spin_lock_irq(&always_irq);
  _raw_spin_lock_irq(&sometimes_irq);
  _raw_spin_lock(&sometimes_irq);
}

void has_a_local_lock(void) {
  static struct mutex lock;
  mutex_lock(&lock);
}

OPAQUE(_etext)
