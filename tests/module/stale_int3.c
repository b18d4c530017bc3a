// SPDX-License-Identifier: MIT OR GPL-2.0
// Makes up for a race in QEMU, up to version 10 at least, that would crash a guest whose CPUs run in
// parallel.
//
// To turn a tracepoint on or off, the kernel puts an int3 in its code for a moment. QEMU drops its
// translation of code just before a write to it, and another CPU can translate the old byte again in between.
// That CPU then meets an int3 which is no longer there, and the kernel oopses. Real processors cannot do
// this.
#include <linux/kdebug.h>
#include <linux/module.h>
#include <linux/notifier.h>

enum { INT3 = 0xcc };

static unsigned int traps;
module_param(traps, uint, 0444);

// Any write makes QEMU translate the code anew. The kernel's own write_cr0() keeps write protection on.
static void rewrite(volatile u8* code) {
  const unsigned long cr0 = read_cr0();
  asm volatile("mov %0, %%cr0" : : "r"(cr0 & ~X86_CR0_WP) : "memory");
  asm volatile("lock orb $0, %0" : "+m"(*code));
  asm volatile("mov %0, %%cr0" : : "r"(cr0) : "memory");
}

static int on_trap(struct notifier_block* self, unsigned long event, void* data) {
  (void)self;
  struct pt_regs* regs = ((struct die_args*)data)->regs;
  if (event != DIE_INT3 || user_mode(regs) || *(u8*)(regs->ip - 1) == INT3) return NOTIFY_DONE;
  traps++;
  rewrite((u8*)--regs->ip);
  return NOTIFY_STOP;
}

static struct notifier_block notifier = {.notifier_call = on_trap};

static int __init start(void) { return register_die_notifier(&notifier); }
module_init(start);
MODULE_DESCRIPTION("Skips breakpoints that only QEMU still has");
MODULE_LICENSE("Dual MIT/GPL");
