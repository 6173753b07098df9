"""Python's side of native/launch.h, which explains the fields."""

import ctypes
import enum
import struct

WARP_SIZE = 32
# A cell is the unit in which registers are stored: 32 bits for each thread of a warp.
CELL_SIZE = 4 * WARP_SIZE

NO_CELL = 0
# These have the cells from 1 on, in this order: a thread's index, its block's size and index, and the grid's size.
SPECIAL_REGISTERS = [f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"]
# The low and the high half of the address at which the blocks of a cooperative launch meet.
SPECIAL_REGISTERS += ["%envreg2", "%envreg1"]

# The device addresses are divided into slots, each of which holds at most one allocation.
FIRST_ADDRESS = 1 << 62
SLOT_SIZE = 1 << 40
SLOT_COUNT = 1 << 16
SHARED_SLOT = 0
LOCAL_SLOT = 1
PARAMETER_SLOT = 2  # a kernel's arguments, which the C++ treats as any other allocation

MOST_OPERANDS = 15
# The handler, two offsets, control, guard, guard_inverted, members, target, and the operands.
INSTRUCTION = struct.Struct(f"=Q2q5I{MOST_OPERANDS}I")


def start_of(slot: int) -> int:
    """Return the device address of the allocation in a slot, which lies in the middle of that slot."""
    return FIRST_ADDRESS + slot * SLOT_SIZE + SLOT_SIZE // 2


def slot_of(address: int) -> int:
    """Return the slot that a device address lies in. An address of the host gives a number that no slot has."""
    return (address - FIRST_ADDRESS) // SLOT_SIZE


class Control(enum.IntEnum):
    """What the scheduler does with an instruction."""

    PLAIN = 0
    BRANCH = 1
    EXIT = 2
    TRAP = 3
    UNSUPPORTED = 4
    COLLECTIVE = 5
    WARP_BARRIER = 6
    BARRIER = 7


class LaunchStatus(enum.IntEnum):
    """Why a launch ended. It is `Status` in C++."""

    FINISHED = 0
    OUT_OF_BOUNDS = 1
    MISALIGNED = 2
    TRAPPED = 3
    DEADLOCK = 4
    ENDLESS_LOOP = 5
    UNSUPPORTED = 6
    WAITS_FOR_ANOTHER_BLOCK = 7
    SPLIT_COLLECTIVE = 8


class Allocation(ctypes.Structure):
    """The host's bytes behind one slot, and the offsets among them that may be written."""

    _fields_ = (
        ("host", ctypes.c_void_p),
        ("size", ctypes.c_uint64),
        ("writable_start", ctypes.c_uint64),
        ("writable_end", ctypes.c_uint64),
    )


class Launch(ctypes.Structure):
    """All that the scheduler needs to run one kernel."""

    _fields_ = (
        ("code", ctypes.c_char_p),
        ("allocations", ctypes.POINTER(Allocation)),
        ("constants", ctypes.c_char_p),
        ("constant_cells", ctypes.c_uint32),
        ("cells", ctypes.c_uint32),
        ("shared_size", ctypes.c_uint32),
        ("local_size", ctypes.c_uint32),
        ("grid", ctypes.c_uint32 * 3),
        ("block", ctypes.c_uint32 * 3),
        ("grid_workspace", ctypes.c_uint64),
        ("is_resident", ctypes.c_uint32),
    )


class LaunchOutcome(ctypes.Structure):
    """How a launch ended, where, and how much work it was. It is `Outcome` in C++."""

    _fields_ = (
        ("address", ctypes.c_uint64),
        ("status", ctypes.c_uint32),
        ("access_size", ctypes.c_uint32),
        ("is_write", ctypes.c_uint32),
        ("instruction", ctypes.c_uint32),
        ("thread", ctypes.c_uint32),
        ("block", ctypes.c_uint32 * 3),
        ("instructions", ctypes.c_uint64),
        ("global_bytes", ctypes.c_uint64),
    )
