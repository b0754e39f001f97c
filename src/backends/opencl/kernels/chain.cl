// A chain runs many steps in one launch, which spares the time that passes between two kernels.
//
// Each step is cut into shares, and all the shares are numbered in order. A work group takes the next number as its
// ticket, waits at a gate until every share of the earlier phases is done, does its own and counts it as done. It only
// ever waits for tickets that running groups hold, so this cannot deadlock, however few groups run at once.
//
// The two counters are never reset. Each launch knows where they started.

#define DONE 32  // where the second counter is: on another cache line

typedef struct {
  global uint* counters;
  uint opens_at;  // the value of the second
  uint next;      // in work item 0, its next ticket, which it takes once it is through
  bool shut;
} Gate;

#ifdef PTX
INLINE uint acquire(global uint* counter) {
  uint value;
  __asm__ volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
  return value;
}
INLINE void release(global uint* counter) {
  __asm__ volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counter) : "memory");
}
INLINE uint nanoseconds(void) {
  uint now;
  __asm__ volatile("mov.u32 %0, %%globaltimer_lo;" : "=r"(now));
  return now;
}
// All the work groups together bring a later step's weights into the shared cache.
INLINE void warm(global const uchar* data, uint bytes) {
  for (uint at = get_global_id(0) * 128; at < bytes; at += get_global_size(0) * 128) {
    __asm__ volatile("prefetch.global.L2 [%0];" ::"l"(data + at));
  }
}
#else
INLINE uint acquire(global uint* counter) { return atomic_or(counter, 0); }
INLINE void release(global uint* counter) { atomic_inc(counter); }
INLINE uint nanoseconds(void) { return 0; }
INLINE void warm(global const uchar* data, uint bytes) {}
#endif

INLINE void pass_gate(Gate* gate, uint item) {
  if (gate->shut && item == 0) {
    while ((int)(acquire(gate->counters + DONE) - gate->opens_at) < 0) {
    }
    gate->next = atomic_inc(gate->counters);
  }
  gate->shut = false;
  barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
}

// Gives every work item the ticket that item 0 has.
INLINE uint share_ticket(uint ticket, local uint* mailbox, uint item) {
  if (item == 0) *mailbox = ticket;
  barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
  return *mailbox;
}

#define SHARE_PARAMETERS \
  uint tile, uint tiles, local uint4 *scratch, global uint *counters, uint opens_at, global int *stamp

// The body of a function that does one share of a step, and returns the next ticket. `stamp` gets the time.
#define DO_SHARE(run, loops)                                               \
  const uint item = get_local_id(0);                                       \
  Gate gate = {counters, opens_at, 0, true};                               \
  _Pragma("unroll 1") for (;;) {                                           \
    run(PASS, tile, item, scratch + 2 + SPARE_SCRATCH, &gate);             \
    if (!loops || (tile += get_num_groups(0)) >= tiles) break;             \
  }                                                                        \
  const uint ticket = share_ticket(gate.next, (local uint*)scratch, item); \
  if (item == 0) {                                                         \
    release(counters + DONE);                                              \
    *stamp = nanoseconds();                                                \
  }                                                                        \
  return ticket;
