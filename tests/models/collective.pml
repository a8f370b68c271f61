/* The protocols of lowering/schedule/{lamport,barrier}_protocol.cpp, for one block on each rank.
 *
 * Each rank makes CALLS calls, and the protocol of each call is any that all ranks agree on. A word's value is the number
 * of the call that wrote it. Lamport stores land at any later time, and in any order. Other stores land at once here:
 * what their fences add is checked on the simulator.
 *
 * Each FAULT_* takes one piece away, and must make the search fail. */
#ifndef WORLD
#define WORLD 3
#endif
#ifndef CALLS
#define CALLS 3
#endif
#ifdef FAULT_ONE_GENERATION
#define GENERATION 0
#else
#define GENERATION (call % 2)
#endif

/* Rank 0 owns the one row. Its result is posted as if by a rank of its own. */
#define RESULT WORLD
#define SLOT(to, from) ((GENERATION * WORLD + (to)) * (WORLD + 1) + (from))
#define SLOTS (2 * WORLD * (WORLD + 1))
#define FLAG(phase, to, from) (((phase) * WORLD + (to)) * WORLD + (from))

mtype = {one_shot, two_shot, barriers};
mtype protocol[CALLS + 1];
byte posted[SLOTS], inFlight[SLOTS], flag[2 * WORLD * WORLD], staged[WORLD];

inline post(slot) {
  d_step { assert(posted[slot] == 0 && inFlight[slot] == 0); inFlight[slot] = call }
}

/* A store in flight lands when its receiver looks for it, which is as late as it can. */
inline receive(slot) {
  d_step {
    posted[slot] != 0 || inFlight[slot] != 0;
    if
    :: posted[slot] == 0 -> posted[slot] = inFlight[slot]; inFlight[slot] = 0
    :: else
    fi;
    assert(posted[slot] == call)
  }
#ifndef FAULT_NO_CLEARING
  posted[slot] = 0
#endif
}

inline meet(phase) {
  for (other : 0 .. WORLD - 1) { flag[FLAG(phase, other, rank)] = call }
  for (other : 0 .. WORLD - 1) { flag[FLAG(phase, rank, other)] == call }
}

proctype block(byte rank) {
  byte call, other;
  for (call : 1 .. CALLS) {
    if
    :: protocol[call] == one_shot ->
      for (other : 0 .. WORLD - 1) { post(SLOT(other, rank)) }
      for (other : 0 .. WORLD - 1) { receive(SLOT(rank, other)) }
    :: protocol[call] == two_shot ->
      post(SLOT(0, rank));
      if
      :: rank == 0 ->
        for (other : 0 .. WORLD - 1) { receive(SLOT(0, other)) }
        for (other : 0 .. WORLD - 1) { post(SLOT(other, RESULT)) }
      :: else
      fi;
      receive(SLOT(rank, RESULT))
    :: protocol[call] == barriers ->
      staged[rank] = call;
#ifndef FAULT_NO_FIRST_BARRIER
      meet(0);
#endif
      if
      :: rank == 0 ->
        for (other : 0 .. WORLD - 1) { assert(staged[other] == call) }
        for (other : 0 .. WORLD - 1) { staged[other] = 100 + call }
      :: else
      fi;
#if defined(FAULT_ONE_FLAG)
      meet(0);
#elif !defined(FAULT_NO_SECOND_BARRIER)
      meet(1);
#endif
      assert(staged[rank] == 100 + call)
    fi
  }
}

init {
  byte i;
  atomic {
    for (i : 1 .. CALLS) {
      if
      :: protocol[i] = one_shot
      :: protocol[i] = two_shot
      :: protocol[i] = barriers
      fi
    }
    for (i : 0 .. WORLD - 1) { run block(i) }
  }
}
