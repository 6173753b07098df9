// Runs a launch: its blocks one after another, and the warps of a block in turns.
//
// A warp runs until it reaches a barrier, so warps drift as far apart as the kernel allows. Their order changes from
// one round to the next. Both make a missing barrier show. The schedule depends on nothing but the launch.
//
// In a cooperative launch, a block that may be waiting for the others is paused until each of them has had a turn.
// In any other launch that the card holds at once, so is a block that can do nothing but wait.
#include <set>

#include "memory.h"

namespace {

constexpr unsigned LOOPS_PER_TURN = 1000;  // then a warp gives way, in case it is waiting for another one
constexpr uint64_t FIRST_SNAPSHOT = 64;    // in rounds

// Joins the paths that have met, and drops those that have no thread left.
void merge_paths(std::vector<Path>& paths) {
  size_t kept = 0;
  for (size_t index = 0; index < paths.size(); index++) {
    Path path = paths[index];
    if (!path.lanes) continue;
    auto end = paths.begin() + kept;
    auto twin = std::find_if(paths.begin(), end, [&](const Path& other) { return other.pc == path.pc; });
    if (twin == end) {
      paths[kept++] = path;
    } else {
      *twin = Path{path.pc, twin->lanes | path.lanes, false, twin->had_its_turn || path.had_its_turn};
    }
  }
  paths.resize(kept);
}

// The path with the lowest pc goes first, so that threads which have diverged meet again.
Path* next_path(Warp& warp) {
  Path* next = nullptr;
  for (Path& path : warp.paths) {
    if (path.waits) continue;
    if (!next || std::pair(path.had_its_turn, path.pc) < std::pair(next->had_its_turn, next->pc)) next = &path;
  }
  if (next && next->had_its_turn) {
    for (Path& path : warp.paths) path.had_its_turn = false;
  }
  return next;
}

// The threads that `lanes` have to wait for at a collective instruction.
Lanes members_of(const Warp& warp, const Instruction& instruction, Lanes lanes) {
  if (instruction.members == NO_CELL) return warp.alive;
  Lanes members = 0;
  for (unsigned lane : EachOf{lanes}) members |= warp.read<Lanes>(instruction.members, lane);
  return members & warp.alive;
}

// Those of `lanes` whose members are all among `present`.
Lanes complete_among(const Warp& warp, const Instruction& instruction, Lanes lanes, Lanes present) {
  Lanes complete = 0;
  for (unsigned lane : EachOf{lanes}) {
    if (!(members_of(warp, instruction, 1u << lane) & ~present)) complete |= 1u << lane;
  }
  return complete;
}

// All that decides what a block does next. A block that is in the same state twice will never end.
struct Snapshot {
  Block block;
  std::vector<Warp> warps;

  bool matches(const Block& now, const std::vector<Warp>& warps_now) const {
    if (now.global_changes != block.global_changes) return false;
    return std::equal(warps.begin(), warps.end(), warps_now.begin(), warps_now.end(), is_same_warp) &&
           now.shared == block.shared;
  }

  static bool is_same_warp(const Warp& a, const Warp& b) {
    auto is_same_path = [](const Path& p, const Path& q) { return p.pc == q.pc && p.lanes == q.lanes; };
    return std::equal(a.paths.begin(), a.paths.end(), b.paths.begin(), b.paths.end(), is_same_path) &&
           std::memcmp(a.cells.data(), b.cells.data(), a.cells.size() * sizeof(Cell)) == 0 && a.local == b.local;
  }
};

// The cells that are named by any instruction which the threads of a block can still reach.
std::vector<uint32_t> cells_still_needed(const Launch& launch, const std::vector<Warp>& warps) {
  std::vector<uint32_t> ahead;
  for (const Warp& warp : warps) {
    for (const Path& path : warp.paths) ahead.push_back(path.pc);
  }
  std::set<uint32_t> reached;
  std::vector<bool> is_named(launch.cells + 1);
  while (!ahead.empty()) {
    uint32_t pc = ahead.back();
    ahead.pop_back();
    if (!reached.insert(pc).second) continue;
    const Instruction& instruction = launch.code[pc];
    is_named[instruction.guard] = is_named[instruction.members] = true;
    for (uint32_t cell : instruction.operands) is_named[cell] = is_named[cell + 1] = true;  // it may have 64 bits
    Control control = instruction.control;
    if (control == Control::Branch) ahead.push_back(instruction.target);
    bool leaves = control == Control::Branch || control == Control::Exit;
    if (!leaves || instruction.guard != NO_CELL) ahead.push_back(pc + 1);
  }
  std::vector<uint32_t> cells;
  for (uint32_t cell = 0; cell < launch.cells; cell++) {
    if (is_named[cell]) cells.push_back(cell);
  }
  return cells;
}

// A block that waits for others, between two of its turns. All registers of all blocks could fill gigabytes, so its
// warps keep only those that they may still need.
struct PausedBlock {
  uint64_t number;
  unsigned live_warps;
  std::vector<uint32_t> kept_cells;  // where the cells in `state` belong
  Snapshot state;

  bool operator==(const PausedBlock& other) const {
    return kept_cells == other.kept_cells && state.matches(other.state.block, other.state.warps);
  }
};

class Scheduler {
 public:
  explicit Scheduler(const Launch& launch) : launch_(launch), code_(launch.code) {
    threads_ = launch.block[0] * launch.block[1] * launch.block[2];
    blocks_ = uint64_t{launch.grid[0]} * launch.grid[1] * launch.grid[2];
    block_.allocations = launch.allocations;
    block_.shared.resize(launch.shared_size);
    block_.changed_by.resize(launch.shared_size);
    block_.local_size = launch.local_size;
    warps_.resize((threads_ + WARP_SIZE - 1) / WARP_SIZE);
    for (unsigned index = 0; index < warps_.size(); index++) create_warp(index);
  }

  Outcome run() {
    Outcome outcome{};
    try {
      for (block_number_ = 0; block_number_ < blocks_; block_number_++) {
        start_block();
        run_block();
      }
      finish_paused_blocks();
    } catch (const Stop& stop) {
      outcome = {stop.address, stop.status, stop.access_size, stop.is_write, current_->pc};
      outcome.thread = current_->index * WARP_SIZE + stop.lane;
      for (unsigned axis = 0; axis < 3; axis++) outcome.block[axis] = coordinate(block_number_, launch_.grid, axis);
    }
    outcome.instructions = instructions_;
    outcome.global_bytes = global_bytes_;
    return outcome;
  }

 private:
  static uint32_t coordinate(uint64_t number, const uint32_t (&sizes)[3], unsigned axis) {
    for (unsigned faster = 0; faster < axis; faster++) number /= sizes[faster];
    return number % sizes[axis];
  }

  void create_warp(unsigned index) {
    Warp& warp = warps_[index];
    warp.block = &block_;
    warp.index = index;
    warp.cells.resize(launch_.cells);
    warp.local.assign(size_t{WARP_SIZE} * launch_.local_size, UNDEFINED);
    std::memcpy(warp.cells.data(), launch_.constants, launch_.constant_cells * sizeof(Cell));
    for (unsigned axis = 0; axis < 3; axis++) {
      for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        warp.write(THREAD_INDEX + axis, lane, coordinate(index * WARP_SIZE + lane, launch_.block, axis));
        warp.write(BLOCK_SIZE + axis, lane, launch_.block[axis]);
        warp.write(GRID_SIZE + axis, lane, launch_.grid[axis]);
      }
    }
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) warp.write(GRID_WORKSPACE, lane, launch_.grid_workspace);
  }

  void start_block() {
    std::fill(block_.shared.begin(), block_.shared.end(), UNDEFINED);
    publish_shared(block_);
    std::fill_n(block_.barriers, BARRIER_COUNT, Barrier{});
    for (Warp& warp : warps_) {
      unsigned threads = std::min(threads_ - warp.index * WARP_SIZE, WARP_SIZE);
      warp.alive = ALL_LANES >> (WARP_SIZE - threads);
      warp.paths.assign(1, Path{0, warp.alive});
      warp.is_at_barrier = false;
      warp.copies.clear();
      for (unsigned axis = 0; axis < 3; axis++) {
        std::fill_n(warp.cells[BLOCK_INDEX + axis].lane, WARP_SIZE, coordinate(block_number_, launch_.grid, axis));
      }
    }
    live_warps_ = warps_.size();
  }

  bool is_cooperative() const { return launch_.grid_workspace != 0; }

  // Runs the current block until it ends or is paused.
  void run_block() {
    Snapshot snapshot;
    uint64_t next_snapshot = FIRST_SNAPSHOT;
    for (uint64_t round = 0; live_warps_; round++) {
      has_spun_ = false;
      if (!run_round(round)) stop_at_a_live_thread(Status::Deadlock);
      bool repeats = round > FIRST_SNAPSHOT && snapshot.matches(block_, warps_);
      if (is_cooperative() && (has_spun_ || repeats)) return pause_block();
      if (launch_.is_resident && repeats) return pause_block();
      if (repeats) {
        // On a GPU the blocks that have not started here would be running, and could end the wait.
        bool polls = block_.global_bytes != snapshot.block.global_bytes;
        bool others_remain = block_number_ + 1 < blocks_;
        stop_at_a_live_thread(polls && others_remain ? Status::WaitsForAnotherBlock : Status::EndlessLoop);
      }
      if (round == next_snapshot) {  // ever further apart, so that a cycle of any length is found
        snapshot = {block_, warps_};
        next_snapshot *= 2;
      }
    }
  }

  void pause_block() {
    PausedBlock paused{block_number_, live_warps_, cells_still_needed(launch_, warps_), {block_, {}}};
    for (Warp& warp : warps_) {
      std::vector<Cell> all_cells = std::exchange(warp.cells, {});
      Warp& copy = paused.state.warps.emplace_back(warp);
      for (uint32_t cell : paused.kept_cells) copy.cells.push_back(all_cells[cell]);
      warp.cells = std::move(all_cells);
    }
    paused_.push_back(std::move(paused));
  }

  void resume_block(const PausedBlock& paused) {
    block_number_ = paused.number;
    live_warps_ = paused.live_warps;
    block_ = paused.state.block;
    for (Warp& warp : warps_) {
      std::vector<Cell> all_cells = std::exchange(warp.cells, {});
      warp = paused.state.warps[warp.index];
      for (size_t kept = 0; kept < warp.cells.size(); kept++) all_cells[paused.kept_cells[kept]] = warp.cells[kept];
      warp.cells = std::move(all_cells);
    }
  }

  // Gives the paused blocks turns until all have ended. If all are in the same state twice, they never will.
  void finish_paused_blocks() {
    std::vector<PausedBlock> snapshot;
    uint64_t next_snapshot = 1;
    for (uint64_t round = 1; !paused_.empty(); round++) {
      for (const PausedBlock& paused : std::exchange(paused_, {})) {
        resume_block(paused);
        run_block();
      }
      if (!paused_.empty() && paused_ == snapshot) {
        resume_block(paused_.front());
        stop_at_a_live_thread(Status::EndlessLoop);
      }
      if (round == next_snapshot) {
        snapshot = paused_;
        next_snapshot *= 2;
      }
    }
  }

  // Gives each warp a turn. Returns whether any could take it.
  bool run_round(uint64_t round) {
    // This sequence has no period, so each step of a kernel's loop meets both orders.
    bool is_reversed = __builtin_parityll(round) != __builtin_parityll(block_number_);
    bool has_run = false;
    for (size_t turn = 0; turn < warps_.size(); turn++) {
      Warp& warp = warps_[is_reversed ? warps_.size() - 1 - turn : turn];
      if (!warp.alive || warp.is_at_barrier) continue;
      current_ = &warp;
      uint64_t bytes_before = block_.global_bytes;  // its own sum goes back when a paused block is resumed
      run_turn(warp);
      global_bytes_ += block_.global_bytes - bytes_before;
      has_run = true;
    }
    return has_run;
  }

  // Prefers a thread that still runs, since those at a barrier only wait for it.
  [[noreturn]] void stop_at_a_live_thread(Status status) {
    auto rank = [](const Warp& warp) { return std::pair(!warp.alive, warp.is_at_barrier); };
    auto comes_first = [&](const Warp& a, const Warp& b) { return rank(a) < rank(b); };
    current_ = &*std::min_element(warps_.begin(), warps_.end(), comes_first);
    const Path* path = next_path(*current_);
    if (!path) throw Stop{status, first_lane(current_->alive)};
    current_->pc = path->pc;
    throw Stop{status, first_lane(path->lanes)};
  }

  void run_turn(Warp& warp) {
    loops_left_ = LOOPS_PER_TURN;
    while (loops_left_) {
      merge_paths(warp.paths);
      if (warp.paths.empty()) {
        live_warps_--;
        for (unsigned barrier = 0; barrier < BARRIER_COUNT; barrier++) open_if_complete(barrier);
        return;
      }
      if (Path* path = next_path(warp)) {
        run_path(warp, *path);
      } else if (!release_complete_groups(warp)) {
        arrive_at_barrier(warp);
        return;
      }
    }
    has_spun_ = true;
    release_complete_groups(warp);  // since the path that has looped may be waiting for them
    merge_paths(warp.paths);
  }

  // Runs a path until it branches, waits, ends, or catches up with another.
  void run_path(Warp& warp, Path& path) {
    uint32_t next_meeting = UINT32_MAX;
    for (const Path& other : warp.paths) {
      if (other.pc > path.pc) next_meeting = std::min(next_meeting, other.pc);
    }
    uint32_t first = path.pc;
    for (; path.pc != next_meeting; path.pc++) {
      const Instruction& instruction = code_[path.pc];
      Lanes lanes = path.lanes;
      if (instruction.guard != NO_CELL) lanes &= warp.where(instruction.guard) ^ instruction.guard_inverted;
      if (!lanes) continue;
      warp.pc = path.pc;
      bool can_run = instruction.control == Control::Plain;
      if (instruction.control == Control::Collective || instruction.control == Control::WarpBarrier) {
        can_run = lanes == warp.alive || !(members_of(warp, instruction, lanes) & ~lanes);
      }
      if (!can_run) {
        instructions_ += path.pc + 1 - first;
        return divert(warp, path, lanes);
      }
      instruction.handler(warp, instruction, lanes);
    }
    instructions_ += path.pc - first;
  }

  // Takes `lanes` through an instruction that changes the flow of control. The path's other threads skip it.
  void divert(Warp& warp, Path& path, Lanes lanes) {
    const Instruction& instruction = code_[path.pc];
    Path skipping{path.pc + 1, path.lanes & ~lanes};
    path.lanes = lanes;
    switch (instruction.control) {
      case Control::Branch:
        if (instruction.target <= path.pc && --loops_left_ == 0) path.had_its_turn = true;
        path.pc = instruction.target;
        break;
      case Control::Exit:
        warp.alive &= ~lanes;
        path.lanes = 0;
        break;
      case Control::Trap:
        throw Stop{Status::Trapped, first_lane(lanes)};
      case Control::Unsupported:
        throw Stop{Status::Unsupported, first_lane(lanes)};
      default:
        path.waits = true;
    }
    if (skipping.lanes) warp.paths.push_back(skipping);
  }

  Lanes waiting_at(const Warp& warp, Control control) const {
    Lanes lanes = 0;
    for (const Path& path : warp.paths) {
      if (path.waits && code_[path.pc].control == control) lanes |= path.lanes;
    }
    return lanes;
  }

  // The threads that wait at any `bar.warp.sync` with the given mask.
  Lanes at_warp_barriers(const Warp& warp, Lanes mask) const {
    Lanes lanes = 0;
    for (const Path& path : warp.paths) {
      const Instruction& instruction = code_[path.pc];
      if (!path.waits || instruction.control != Control::WarpBarrier) continue;
      for (unsigned lane : EachOf{path.lanes}) {
        if (members_of(warp, instruction, 1u << lane) == mask) lanes |= 1u << lane;
      }
    }
    return lanes;
  }

  // Those threads of a waiting path whose members have all come.
  Lanes ready_in(const Warp& warp, const Path& path) const {
    const Instruction& instruction = code_[path.pc];
    if (instruction.control == Control::Collective) return complete_among(warp, instruction, path.lanes, path.lanes);
    Lanes ready = 0;
    for (unsigned lane : EachOf{path.lanes}) {
      Lanes members = members_of(warp, instruction, 1u << lane);
      if (!(members & ~at_warp_barriers(warp, members))) ready |= 1u << lane;
    }
    return ready;
  }

  // Lets the waiting threads go on whose members have all come. Returns whether any did.
  bool release_complete_groups(Warp& warp) {
    std::vector<Path> released;
    for (const Path& path : warp.paths) {
      const Instruction& instruction = code_[path.pc];
      if (!path.waits || instruction.control == Control::Barrier) continue;
      Lanes lanes = ready_in(warp, path);
      if (!lanes) continue;
      warp.pc = path.pc;
      instruction.handler(warp, instruction, lanes);
      released.push_back(Path{path.pc + 1, lanes});
    }
    for (const Path& one : released) {  // only now, since the later paths had to find them waiting
      for (Path& path : warp.paths) path.lanes &= ~one.lanes;
    }
    warp.paths.insert(warp.paths.end(), released.begin(), released.end());
    return !released.empty();
  }

  // For a warp in which no thread can go on. Unless all of them are at one barrier of the block, none ever will.
  void arrive_at_barrier(Warp& warp) {
    Lanes at_collectives = waiting_at(warp, Control::Collective);
    for (const Path& path : warp.paths) {
      const Instruction& instruction = code_[path.pc];
      if (instruction.control == Control::Barrier) continue;
      warp.pc = path.pc;
      // A GPU lets the members of a shuffle or a vote meet at different instructions.
      bool may_meet = instruction.control == Control::Collective && instruction.members != NO_CELL;
      bool is_split = may_meet && complete_among(warp, instruction, path.lanes, at_collectives);
      throw Stop{is_split ? Status::SplitCollective : Status::Deadlock, first_lane(path.lanes)};
    }
    uint32_t barriers = 0;
    for (const Path& path : warp.paths) {
      warp.pc = path.pc;
      code_[path.pc].handler(warp, code_[path.pc], path.lanes);
      barriers |= 1u << warp.arrival.barrier;
    }
    if (__builtin_popcount(barriers) > 1) throw Stop{Status::Deadlock, first_lane(warp.alive)};
    block_.barriers[warp.arrival.barrier].arrived_warps++;
    warp.is_at_barrier = true;
    if (!warp.arrival.waits) leave_barrier(warp);
    open_if_complete(warp.arrival.barrier);
  }

  void open_if_complete(unsigned number) {
    Barrier& barrier = block_.barriers[number];
    uint32_t expected_warps = barrier.expected_threads ? barrier.expected_threads / WARP_SIZE : live_warps_;
    if (!barrier.arrived_warps || barrier.arrived_warps < expected_warps) return;
    for (Warp& warp : warps_) {
      if (warp.is_at_barrier && warp.arrival.barrier == number) leave_barrier(warp);
    }
    barrier = Barrier{};
    publish_shared(block_);
  }

  void leave_barrier(Warp& warp) {
    for (Path& path : warp.paths) {
      if (warp.arrival.result) {
        uint32_t result = warp.arrival.result(block_.barriers[warp.arrival.barrier]);
        for (unsigned lane : EachOf{path.lanes}) warp.write(code_[path.pc].operands[0], lane, result);
      }
      path = Path{path.pc + 1, path.lanes};
    }
    warp.is_at_barrier = false;
  }

  const Launch& launch_;
  const Instruction* code_;
  unsigned threads_;  // of one block
  uint64_t blocks_;
  uint64_t block_number_ = 0;
  Block block_;
  std::vector<Warp> warps_;
  unsigned live_warps_ = 0;
  Warp* current_ = nullptr;
  unsigned loops_left_ = 0;  // in the current turn
  bool has_spun_ = false;    // a warp has looped for its whole turn in the current round
  std::vector<PausedBlock> paused_;
  uint64_t instructions_ = 0;  // these two are for the `Outcome`
  uint64_t global_bytes_ = 0;
};

}  // namespace

extern "C" void run_launch(const Launch* launch, Outcome* outcome) { *outcome = Scheduler(*launch).run(); }
