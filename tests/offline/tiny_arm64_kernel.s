// The ways in which arm64's compilers get a lock's address into a register.
.macro function name
.globl \name
.type \name, %function
\name:
.endm

.macro variable name, size
.globl \name
.type \name, %object
.size \name, \size
\name: .zero \size
.endm

.text
function _stext
.irp name, mutex_lock, down_read, queued_spin_lock_slowpath, queued_write_lock_slowpath, printk, __stack_chk_fail
function \name
  ret
.endr

function by_page_and_offset
  adrp x20, plain
  add x20, x20, :lo12:plain
  mov x0, x20
  bl down_read
  ret

// x22 outlives the call, and x1 does not.
function by_anchor
  adrp x22, anchor
  add x22, x22, :lo12:anchor
  add x19, x22, #0x30
  add x1, x22, #0x50
  str x19, [sp, #16]
  bl printk
  mov x0, x19
  bl mutex_lock
  mov x0, x1
  bl mutex_lock
  ret

.arch_extension lse
function with_inlined_locks
  adrp x21, inlined_rwlock
  add x2, x21, :lo12:inlined_rwlock
  casa w1, w0, [x2]
  cbnz w1, 1f
  ret
1:add x0, x21, :lo12:inlined_rwlock
  bl queued_write_lock_slowpath
  adrp x0, inlined_spinlock
  add x0, x0, :lo12:inlined_spinlock
  b queued_spin_lock_slowpath

// A counter is swapped too, but not released.
function with_trylock
  adrp x22, only_tried
  add x22, x22, :lo12:only_tried
  add x2, x22, #4
  casa w0, w1, [x2]
  ldaxr w0, [x22]
  stxr w3, w1, [x22]
  cbnz w0, 1f
  bl printk
  stlrb wzr, [x22]
1:add x2, x22, #8
  casa w0, w1, [x2]
  stlrb wzr, [x2]
  ret

// What is locked is where the variable points.
function through_pointer
  adrp x0, pointer
  add x0, x0, :lo12:pointer
  ldr x0, [x0]
  b mutex_lock

// No path leads past the call that never returns.
function after_dead_end
  adrp x20, plain
  add x20, x20, :lo12:plain
  bl __stack_chk_fail
  mov x0, x20
  b mutex_lock

function over_an_array
  adrp x19, pair
  add x19, x19, :lo12:pair
1:mov x0, x19
  bl mutex_lock
  add x19, x19, #32
  cmp x19, x20
  b.ne 1b
  ret
function _etext

.data
.zero 0xff0
variable plain, 40
variable anchor, 0x30
variable anchored, 32
variable overwritten, 32
variable inlined_rwlock, 8
variable inlined_spinlock, 8
variable only_tried, 4
variable counter, 4
variable only_tried_with_lse, 8
variable pointer, 8
variable pair, 64
variable after_the_pair, 32
