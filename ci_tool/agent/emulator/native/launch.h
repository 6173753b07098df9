// The one interface between Python and the emulator. ../interface.py mirrors it, field by field.
#pragma once
#include <cstdint>

struct Warp;
struct Instruction;

using Lanes = uint32_t;  // one bit for each thread of a warp
using Handler = void (*)(Warp&, const Instruction&, Lanes);

// What the scheduler does with an instruction.
enum class Control : uint32_t {
  Plain,        // run its handler
  Branch,       // jump to its target
  Exit,         // end the threads
  Trap,         // stop the launch, as the kernel asks
  Unsupported,  // stop the launch, since the emulator does not know the instruction
  Collective,   // wait for its member threads, then run its handler
  WarpBarrier,  // wait for its member threads, which may be at other such instructions
  Barrier,      // wait for the whole warp, then run its handler, which names a barrier of the block
};

// Registers are numbered in cells of 32 bits for each lane. A 64-bit register takes two, the low half first.
// Constants have cells too, so a handler never asks what kind of operand it has.
constexpr uint32_t NO_CELL = 0;
constexpr uint32_t THREAD_INDEX = 1;  // each of these four has three cells: x, y and z
constexpr uint32_t BLOCK_SIZE = 4;
constexpr uint32_t BLOCK_INDEX = 7;
constexpr uint32_t GRID_SIZE = 10;
constexpr uint32_t GRID_WORKSPACE = 13;  // has two cells

struct Instruction {
  Handler handler;
  int64_t offsets[2];  // added to its first and second address
  Control control;
  uint32_t guard;         // the cell of its predicate, or NO_CELL
  Lanes guard_inverted;   // all ones for `@!p`
  uint32_t members;       // the cell of a collective's member mask, or NO_CELL for the whole warp
  uint32_t target;        // the index of the instruction that a branch jumps to
  uint32_t operands[15];  // the cells of its results, then of its sources
};

// Kernels see device addresses, not the host's. Each allocation lies in the middle of a slot of its own,
// so far from the others that an overrun cannot reach one.
constexpr uint64_t FIRST_ADDRESS = uint64_t{1} << 62;
constexpr uint64_t SLOT_SIZE = uint64_t{1} << 40;
constexpr uint64_t SLOT_COUNT = uint64_t{1} << 16;
constexpr uint64_t SHARED_SLOT = 0;
constexpr uint64_t LOCAL_SLOT = 1;
constexpr uint64_t PARAMETER_SLOT = 2;

constexpr uint64_t start_of(uint64_t slot) { return FIRST_ADDRESS + slot * SLOT_SIZE + SLOT_SIZE / 2; }

struct Allocation {
  char* host;
  uint64_t size;  // 0 in a free slot
  // A tensor that is a view of a larger buffer can be read beyond its ends, but not written there.
  uint64_t writable_start;
  uint64_t writable_end;
};

struct Launch {
  const Instruction* code;
  const Allocation* allocations;  // one for each slot
  const uint32_t* constants;      // the first cells of each warp
  uint32_t constant_cells;
  uint32_t cells;
  uint32_t shared_size;
  uint32_t local_size;  // of one thread
  uint32_t grid[3];
  uint32_t block[3];
  uint64_t grid_workspace;  // the address at which the blocks of a cooperative launch meet, or 0 in any other launch
  uint32_t is_resident;     // the card holds all blocks at once, so one may wait for any other
};

enum class Status : uint32_t {
  Finished,
  OutOfBounds,
  Misaligned,
  Trapped,
  Deadlock,     // every thread waits for another
  EndlessLoop,  // the block came back to an earlier state
  // The rest are limits of the emulator.
  Unsupported,
  WaitsForAnotherBlock,
  SplitCollective,  // the members of a collective are at different instructions
};

// How a launch ended, and where. The last two fields are complete only if it has finished.
struct Outcome {
  uint64_t address;
  Status status;
  uint32_t access_size;
  uint32_t is_write;
  uint32_t instruction;
  uint32_t thread;
  uint32_t block[3];
  uint64_t instructions;  // one each time that the threads of a warp reach an instruction together, whatever its guard
  uint64_t global_bytes;  // what each thread has read and written in global memory, apart from the parameters
};

extern "C" void run_launch(const Launch* launch, Outcome* outcome);
