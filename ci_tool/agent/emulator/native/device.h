// The state of a block and its warps, and how a handler reads and writes registers.
#pragma once
#include <cstring>
#include <type_traits>
#include <utility>
#include <vector>

#include "launch.h"

// Small functions must be inlined, or the loops over lanes are not vectorised.
#define INLINE inline __attribute__((always_inline))

constexpr unsigned WARP_SIZE = 32;
constexpr Lanes ALL_LANES = ~Lanes{0};
constexpr unsigned BARRIER_COUNT = 16;

template <class To, class From>
INLINE To bit_cast(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  std::memcpy(&result, &value, sizeof result);
  return result;
}

// `condition ? yes : no` without a branch, which would keep a loop from being vectorised.
INLINE uint32_t blend(bool condition, uint32_t yes, uint32_t no) {
  uint32_t mask = -uint32_t{condition};
  return (yes & mask) | (no & ~mask);
}

INLINE bool has_lane(Lanes lanes, unsigned lane) { return lanes >> lane & 1; }
INLINE unsigned first_lane(Lanes lanes) { return __builtin_ctz(lanes); }

// For `for (unsigned lane : EachOf{lanes})`.
struct EachOf {
  Lanes left;
  EachOf begin() const { return *this; }
  EachOf end() const { return {0}; }
  bool operator!=(EachOf other) const { return left != other.left; }
  unsigned operator*() const { return first_lane(left); }
  void operator++() { left &= left - 1; }
};

// Thrown to end a launch. The scheduler adds where it happened.
struct Stop {
  Status status;
  unsigned lane;
  uint64_t address = 0;
  uint32_t access_size = 0;
  bool is_write = false;
};

// 32 bits for each lane. A narrower value is extended to fill them, and a predicate is 0 or 1.
struct alignas(128) Cell {
  uint32_t lane[WARP_SIZE];
};

// Threads of one warp that are at the same instruction.
struct Path {
  uint32_t pc;
  Lanes lanes;
  bool waits = false;        // for threads on other paths
  bool had_its_turn = false;  // it looped for a whole turn, so the others go first
};

// A `cp.async` that has been issued and not yet waited for.
struct PendingCopy {
  const char* source;
  uint32_t target;
  uint32_t group;
  uint8_t size;
  uint8_t source_size;
  uint8_t lane;
};

struct Barrier {
  uint32_t arrived_warps = 0;
  uint32_t expected_threads = 0;  // 0 means all that have not exited
  uint32_t voters = 0;            // these two are for `bar.red`
  uint32_t votes = 0;
};

// What a warp has asked of a barrier.
struct Arrival {
  uint32_t barrier;
  bool waits;
  uint32_t (*result)(const Barrier&);  // null unless it is a `bar.red`
};

struct Block {
  const Allocation* allocations;
  std::vector<char> shared;
  // For each byte of shared memory, the tag of the warp that has changed it since the last barrier, or 0.
  std::vector<uint8_t> changed_by;
  uint32_t changing_warps = 0;  // one bit for each warp that has a tag in there
  uint32_t local_size;
  Barrier barriers[BARRIER_COUNT];
  // These two tell an endless loop from one that makes progress, or that waits for another block.
  uint64_t global_changes = 0;
  uint64_t global_bytes = 0;  // read and written, apart from the parameters
};

struct Warp {
  Block* block;
  unsigned index;
  std::vector<Cell> cells;
  std::vector<char> local;
  Lanes alive;
  std::vector<Path> paths;
  uint32_t pc;  // of the instruction that ran last
  bool is_at_barrier;
  Arrival arrival;
  std::vector<PendingCopy> copies;
  uint32_t open_group[WARP_SIZE];  // how many groups of copies each lane has committed

  uint8_t tag() const { return index + 1; }

  template <class T>
  INLINE T read(uint32_t cell, unsigned lane) const {
    if constexpr (sizeof(T) == 8) {
      return T(cells[cell].lane[lane] | uint64_t{cells[cell + 1].lane[lane]} << 32);
    } else {
      return T(cells[cell].lane[lane]);
    }
  }

  template <class T>
  INLINE void write(uint32_t cell, unsigned lane, T value) {
    cells[cell].lane[lane] = uint32_t(value);
    if constexpr (sizeof(T) == 8) cells[cell + 1].lane[lane] = uint32_t(uint64_t(value) >> 32);
  }

  // Writes the given lanes of a cell, and leaves the others as they are.
  INLINE void write_lanes(uint32_t cell, const Cell& values, Lanes lanes) {
    Cell& target = cells[cell];
    if (lanes == ALL_LANES) {
      target = values;
      return;
    }
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
      target.lane[lane] = blend(has_lane(lanes, lane), values.lane[lane], target.lane[lane]);
    }
  }

  // The lanes in which a predicate holds.
  INLINE Lanes where(uint32_t predicate) const {
    Lanes lanes = 0;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) lanes |= cells[predicate].lane[lane] << lane;
    return lanes;
  }
};

template <auto Function, class Result, class... Sources, size_t... Index>
INLINE void apply_to_lanes(Warp& warp, const Instruction& instruction, Lanes lanes, std::index_sequence<Index...>) {
  Cell low, high;
  for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
    Result result = Function(warp.read<Sources>(instruction.operands[1 + Index], lane)...);
    low.lane[lane] = uint32_t(result);
    if constexpr (sizeof(Result) == 8) high.lane[lane] = uint32_t(uint64_t(result) >> 32);
  }
  warp.write_lanes(instruction.operands[0], low, lanes);
  if constexpr (sizeof(Result) == 8) warp.write_lanes(instruction.operands[0] + 1, high, lanes);
}

template <auto Function, class Result, class... Sources>
INLINE void apply_to_lanes(Warp& warp, const Instruction& instruction, Lanes lanes, Result (*)(Sources...)) {
  apply_to_lanes<Function, Result, Sources...>(warp, instruction, lanes, std::index_sequence_for<Sources...>{});
}

// The handler of an instruction that computes one result from its sources, in each lane by itself.
// `Function` takes and returns integers, which hold the bits of floats. It is called for idle lanes too.
template <auto Function>
void each_lane(Warp& warp, const Instruction& instruction, Lanes lanes) {
  apply_to_lanes<Function>(warp, instruction, lanes, Function);
}

// A predicate, as such a function sees it.
using Predicate = uint32_t;
