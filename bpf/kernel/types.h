// SPDX-License-Identifier: MIT OR GPL-2.0
// The few kernel types that we read, with only the members that we read. CO-RE finds their offsets.
// A ___suffix marks another shape of the same type.
#pragma once

#include "arch/bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
  struct list_head *next, *prev;
};

struct optimistic_spin_queue {
  struct {
    int counter;
  } tail;
};

struct rt_mutex_base {
  void* owner;
};

struct mutex {
  struct {
    long counter;
  } owner;
  struct optimistic_spin_queue osq;
  struct lockdep_map {
    void* key;
  } dep_map;
};

struct rw_semaphore {
  struct {
    long counter;
  } count, owner;
  struct optimistic_spin_queue osq;
  struct list_head wait_list;
};

struct rw_semaphore___7 {
  void* first_waiter;
};

struct rwsem_waiter {
  struct list_head list;
  struct task_struct* task;
};

// On PREEMPT_RT, a mutex and a spinlock start with an rt_mutex_base, an rwsem and an rwlock with this.
struct rwbase_rt {
  struct {
    int counter;
  } readers;
  struct rt_mutex_base rtmutex;
};

struct mutex___rt {
  struct rt_mutex_base rtmutex;
};

struct semaphore {
  struct list_head wait_list;
};

struct semaphore___7 {
  void* first_waiter;
};

struct percpu_rw_semaphore {
  unsigned int* read_count;
  struct rcuwait {
    void* task;
  } writer;
  struct wait_queue_head {
    struct list_head head;
  } waiters;
  struct {
    int counter;
  } block;
};

struct cfs_rq {
  struct rq* rq;
  void* tg;
  int throttled, throttle_count;
};

struct rq {
  struct cfs_rq cfs;
  __u64 clock, clock_task;
  unsigned int nr_running;
  struct list_head cfs_tasks;
  struct raw_spinlock {
  } __lock;
};

struct zone {
  struct pglist_data* zone_pgdat;
  struct spinlock {
  } lock;
};

struct pglist_data {
  struct zone node_zones[1];
};

struct page {
  unsigned long compound_head;
};

struct page___7 {
  unsigned long compound_info;
};

struct slab {
  void* slab_cache;
};

struct mm_struct {
  struct rw_semaphore mmap_lock;
  struct task_struct* owner;
  struct file* exe_file;
  void* pgd;
  struct rcuwait vma_writer_wait;
};

struct upid {
  int nr;
  void* ns;
};

struct pid {
  unsigned int level;
  struct hlist_head {
    void* first;
  } tasks[1];
  struct upid numbers[1];
};

struct xa_node {
  unsigned char shift;
  void* slots[1];
};

struct kernfs_node {
  __u64 id;
};

struct cgroup {
  struct cgroup_subsys_state {
    struct cgroup* parent;  // Its own first member is what this points to.
  } self;
  struct kernfs_node* kn;
};

typedef struct {
  unsigned long sig[1];
} sigset_t___ours;

struct sigpending {
  sigset_t___ours signal;
};

struct super_block {
  __u32 s_dev;
  struct block_device* s_bdev;
  unsigned long s_magic;
};
struct inode {
  unsigned short i_mode;
  struct super_block* i_sb;
  struct file_lock_context {
    struct list_head flc_flock, flc_posix;
  } * i_flctx;
};
struct block_device {
  void *bd_disk, *bd_queue;
};
struct bdev_inode {
  struct block_device bdev;
  struct inode vfs_inode;
};
struct path {
  struct dentry {
    struct super_block* d_sb;
    struct qstr {
      const char* name;
    } d_name;
  } * dentry;
};
struct file {
  struct path f_path;
  struct address_space {
    struct inode* host;
  } * f_mapping;
  struct inode* f_inode;
  struct file_operations {
    void* flock;
  } * f_op;
  void* private_data;
};

struct file_lock {
  void *fl_blocker, *fl_owner, *fl_file;
  struct list_head fl_list, fl_blocked_requests, fl_blocked_member;
  unsigned int fl_flags, fl_pid;
  unsigned char fl_type;
  struct wait_queue_head fl_wait;
  __u64 fl_start, fl_end;
};
// 6.9 moved those members here.
struct file_lock_core {
  void *flc_blocker, *flc_owner, *flc_file;
  struct list_head flc_list, flc_blocked_requests, flc_blocked_member;
  unsigned int flc_flags, flc_pid;
  unsigned char flc_type;
  struct wait_queue_head flc_wait;
};

struct wait_queue_entry {
  void* private, *func;
  struct list_head entry;
};
struct wait_page_queue {
  void* folio;
  int bit_nr;
  struct wait_queue_entry wait;
};
enum pageflags { PG_locked, PG_uptodate };

struct futex_q {
  void *task, *lock_ptr;
  union futex_key {
    struct {
      __u64 ptr, word;
      unsigned int offset;
    } both;
  } key;
};

struct sock {
  struct {
    int owned;
    struct wait_queue_head wq;
  } sk_lock;
  struct sk_buff_head {
    void *next, *prev;
  } sk_receive_queue;
  void* sk_prot_creator;
  __u32 sk_max_ack_backlog;
};
struct unix_sock {
  struct unix_address {
    int len;
    struct sockaddr_un {
      char sun_path[1];
    } name[0];
  } * addr;
  struct unix_sock* peer;
};
struct poll_wqueues {
  void *table, *polling_task;
  int inline_index;
  struct poll_table_entry {
    struct file* filp;
    __u32 key;
    struct wait_queue_entry wait;
  } inline_entries[1];
};
struct files_struct {
  struct fdtable {
    unsigned int max_fds;
    struct file** fd;
  } * fdt;
};
struct nameidata {
  struct path path;
};
struct socket {
  struct sock_common {
    __u32 skc_daddr, skc_rcv_saddr;
    __u16 skc_dport, skc_num, skc_family;
    struct in6_addr___ours {
    } skc_v6_daddr, skc_v6_rcv_saddr;
  } * sk;  // A sock starts with that.
};

struct hlist_node {
  void* next;
};

enum cgroup_subsys_id { io_cgrp_id };
struct blkcg {
  struct cgroup_subsys_state css;
  struct hlist_head blkg_list;
};
// One cgroup on one disk.
struct blkcg_gq {
  struct request_queue {
    void *td, *disk;
  } * q;
  struct hlist_node blkcg_node;
  struct blkcg_gq* parent;
  void* pd[1];
};
struct throtl_grp {
  void* td;
  struct throtl_service_queue {
    struct list_head queued[1];
  } service_queue;
};

struct kthread {
  struct worker {
    void* current_func;
  } * data;
};

struct net {
  struct list_head exit_list;
  struct ns_common {
    void* ops;
    unsigned int inum;
  } ns;
};

struct scan_control {
  struct mem_cgroup* target_mem_cgroup;
  struct reclaim_state {
  } reclaim_state;
};

// Not every kernel has every member.
struct task_struct {
  struct thread_info {
    __u32 cpu;
  } thread_info;
  unsigned int __state, flags;
  void* stack;
  int on_cpu, on_rq;
  struct sched_entity {
    struct cfs_rq* cfs_rq;
    unsigned char sched_delayed;
    __u64 exec_start, sum_exec_runtime;
    struct sched_entity* parent;
    struct list_head group_node;
  } se;
  _Bool throttled;
  void* blocked_on;
  unsigned long nvcsw, nivcsw;
  int pid, tgid;
  struct hlist_node pid_links[1];
  struct list_head thread_node;
  struct kthread* worker_private;
  struct task_struct *group_leader, *real_parent;
  __u64 start_time, self_exec_id;
  unsigned in_iowait : 1, frozen : 1;
  void *reclaim_state, *capture_control;
  struct files_struct* files;
  struct nameidata* nameidata;
  struct nsproxy {
    struct net* net_ns;
  } * nsproxy;
  struct pid* thread_pid;
  char comm[16];
  struct cred {
    struct {
      __u32 val;
    } uid, gid;
  } * real_cred;
  struct css_set {
    struct cgroup* dfl_cgrp;
    void* subsys[1];
  } * cgroups;
  struct mm_struct* mm;
  struct signal_struct {
    struct sigpending shared_pending;
    int nr_threads;
  } * signal;
  void* sighand;
  struct sigpending pending;
  sigset_t___ours blocked;
  void *bpf_ctx, *clear_child_tid;
  int rcu_read_lock_nesting;
  int trc_reader_nesting;
  int softirq_disable_cnt;
  unsigned short migration_disabled;
};

struct sighand_struct {
  struct k_sigaction {
    struct sigaction___ours {
      void* sa_handler;
    } sa;
  } action[1];
};

struct bpf_iter__task {
  struct bpf_iter_meta {
    void* seq;
  } * meta;
  struct task_struct* task;
};

struct perf_event {
  struct perf_event_attr___ours {
    __u32 type;
    __u64 config;
    __s32 clockid;
    __u64 sig_data;
  } attr;
  struct hw_perf_event {
    __u64 interrupts;
  } hw;
  struct perf_event* parent;
  int event_caps;
  struct pid_namespace {
    unsigned int level;
    struct idr {
      struct xarray {
        void* xa_head;
      } idr_rt;
      unsigned int idr_next;
    } idr;
  } * ns;
  __u64 id;
};

struct perf_sample_data {
  __u64 sample_flags;
  struct {
    __u32 pid, tid;
  } tid_entry;
  __u64 time, txn, phys_addr, code_page_size, data_page_size;
  union perf_sample_weight___ours {
    __u64 full;
  } weight;
  union perf_mem_data_src___ours {
    __u64 val;
  } data_src;
};

struct bpf_perf_event_data_kern {
  void* regs;
  struct perf_sample_data* data;
  struct perf_event* event;
};

#pragma clang attribute pop

#define LF_OFFSET(type, member) ((__u64)bpf_core_field_offset(((struct type*)0)->member))
#define LF_HAS(type, member) bpf_core_field_exists(((struct type*)0)->member)

// Reads `value` from a kernel address. True if that failed.
#define LF_UNREADABLE(value, address) (bpf_probe_read_kernel(&(value), sizeof(value), (void*)(address)) != 0)

#define LF_NO_ANSWER ((__u64)-1)

LF_INLINE __u64 lf_word_at(__u64 address) {
  __u64 word;
  return LF_UNREADABLE(word, address) ? LF_NO_ANSWER : word;
}

LF_INLINE __u64 lf_half_word_at(__u64 address) {
  __u32 word;
  return LF_UNREADABLE(word, address) ? LF_NO_ANSWER : word;
}

LF_INLINE __u64 lf_word_or_zero(const void* memory __attribute__((unused)), __u64 address) {
  __u64 word;
  bpf_probe_read_kernel(&word, sizeof word, (void*)address);  // It clears the word if it fails.
  return word;
}
