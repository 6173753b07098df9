// Every access to memory goes through here, where its bounds and alignment are checked.
#pragma once
#include <algorithm>

#include "device.h"

// A byte that makes a NaN of a float of any width. It stands for a value that is not defined.
constexpr char UNDEFINED = char(0xff);

// Constant memory and a kernel's parameters are allocations like any other, and so count as global.
enum class Space { Global, Shared, Local, Generic };

struct Access {
  uint64_t address;  // a device address, also for shared and local memory
  uint32_t size;
  uint32_t alignment;
  unsigned lane;
  bool is_write;
};

INLINE uint64_t slot_of(uint64_t address) { return (address - FIRST_ADDRESS) / SLOT_SIZE; }

[[noreturn]] inline void refuse(Status status, Access access) {
  throw Stop{status, access.lane, access.address, access.size, access.is_write};
}

// The offset of an access within `capacity` bytes that begin at `start`.
INLINE uint64_t checked_offset(Access access, uint64_t start, uint64_t capacity) {
  uint64_t offset = access.address - start;
  if (offset >= capacity || capacity - offset < access.size) refuse(Status::OutOfBounds, access);
  if (offset & (access.alignment - 1)) refuse(Status::Misaligned, access);
  return offset;
}

INLINE char* in_global(const Block& block, Access access) {
  uint64_t slot = slot_of(access.address);
  if (slot >= SLOT_COUNT) refuse(Status::OutOfBounds, access);
  const Allocation& allocation = block.allocations[slot];
  uint64_t offset = checked_offset(access, start_of(slot), allocation.size);
  bool is_writable = offset >= allocation.writable_start && offset + access.size <= allocation.writable_end;
  if (access.is_write && !is_writable) refuse(Status::OutOfBounds, access);
  return allocation.host + offset;
}

INLINE uint32_t shared_offset(const Block& block, Access access) {
  return checked_offset(access, start_of(SHARED_SLOT), block.shared.size());
}

// All threads use the same addresses for their local memory, and each finds its own there.
INLINE char* in_local(Warp& warp, Access access) {
  uint32_t size = warp.block->local_size;
  return warp.local.data() + access.lane * size + checked_offset(access, start_of(LOCAL_SLOT), size);
}

// The address that one lane gives an instruction. Shared memory is addressed by 32-bit offsets.
template <Space space>
INLINE uint64_t address_of(const Warp& warp, uint32_t cell, int64_t offset, unsigned lane) {
  if constexpr (space == Space::Shared) {
    return start_of(SHARED_SLOT) + int32_t(warp.read<uint32_t>(cell, lane) + offset);
  } else {
    return warp.read<uint64_t>(cell, lane) + offset;
  }
}

template <Space space>
INLINE Space space_of(uint64_t address) {
  if (space != Space::Generic) return space;
  if (slot_of(address) == SHARED_SLOT) return Space::Shared;
  if (slot_of(address) == LOCAL_SLOT) return Space::Local;
  return Space::Global;
}

// Warps run one after another, so a missing barrier could go unnoticed whenever the writer happens to run first.
// To prevent that, what one warp has changed in shared memory is undefined for the others until the next barrier.
INLINE void read_shared(const Warp& warp, uint32_t offset, void* target, uint32_t size) {
  const Block& block = *warp.block;
  std::memcpy(target, &block.shared[offset], size);
  if (!(block.changing_warps & ~(1u << warp.index))) return;
  const uint8_t* tags = &block.changed_by[offset];
  uint8_t own_tag = warp.tag();
  uint8_t races = 0;
  for (uint32_t byte = 0; byte < size; byte++) races |= (tags[byte] != 0) & (tags[byte] != own_tag);
  if (races) std::memset(target, UNDEFINED, size);
}

INLINE void write_shared(Warp& warp, uint32_t offset, const void* source, uint32_t size) {
  Block& block = *warp.block;
  if (std::memcmp(&block.shared[offset], source, size) == 0) {
    // Warps that write the same value do not race. A warp that repeats its own write still races with the others.
    uint8_t* tags = &block.changed_by[offset];
    uint8_t own_tag = warp.tag();
    for (uint32_t byte = 0; byte < size; byte++) tags[byte] = tags[byte] == own_tag ? own_tag : 0;
    return;
  }
  std::memcpy(&block.shared[offset], source, size);
  std::memset(&block.changed_by[offset], warp.tag(), size);
  block.changing_warps |= 1u << warp.index;
}

// Lets every warp read what the others have written to shared memory.
inline void publish_shared(Block& block) {
  if (block.changing_warps) std::fill(block.changed_by.begin(), block.changed_by.end(), 0);
  block.changing_warps = 0;
}

// The bytes themselves. Atomic and volatile accesses use this, since they are meant to race.
template <Space space>
INLINE char* locate(Warp& warp, Access access) {
  Block& block = *warp.block;
  switch (space_of<space>(access.address)) {
    case Space::Shared:
      return &block.shared[shared_offset(block, access)];
    case Space::Local:
      return in_local(warp, access);
    default:
      if (slot_of(access.address) != PARAMETER_SLOT) block.global_bytes += access.size;
      return in_global(block, access);
  }
}

template <Space space>
INLINE void read_memory(Warp& warp, Access access, void* target) {
  if (space_of<space>(access.address) == Space::Shared) {
    read_shared(warp, shared_offset(*warp.block, access), target, access.size);
  } else {
    std::memcpy(target, locate<space>(warp, access), access.size);
  }
}

template <Space space>
INLINE void write_at_once(Warp& warp, Access access, const void* source) {
  char* target = locate<space>(warp, access);
  if (space_of<space>(access.address) == Space::Global) {
    warp.block->global_changes += std::memcmp(target, source, access.size) != 0;
  }
  std::memcpy(target, source, access.size);
}

template <Space space>
INLINE void write_memory(Warp& warp, Access access, const void* source) {
  if (space_of<space>(access.address) == Space::Shared) {
    write_shared(warp, shared_offset(*warp.block, access), source, access.size);
  } else {
    write_at_once<space>(warp, access, source);
  }
}
