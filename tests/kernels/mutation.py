"""Plants a fault in the PTX of a bundle that has no cubins. An edit keeps its length, and so the bundle its layout."""

import re
import struct

import xxhash

HEADER_BYTES = 32


def resealed(bundle):
    """With the checksum of what it now holds."""
    payload = bundle[HEADER_BYTES:]
    checksum = struct.pack("<Q", xxhash.xxh64_intdigest(payload))
    return bundle[: HEADER_BYTES - len(checksum)] + checksum + payload


def mutated(bundle, pattern, change):
    """`change` is a template or a function of the match."""

    def padded(match):
        text = change(match) if callable(change) else match.expand(change)
        assert len(text) <= len(match[0])
        return text.ljust(len(match[0]))

    payload, count = re.subn(pattern, padded, bundle[HEADER_BYTES:])
    assert count > 0, "the pattern is not in the PTX"
    return resealed(bundle[:HEADER_BYTES] + payload)


def rewritten(bundle, pattern, change):
    """For changes that lengthen the PTX of a bundle's one module. They take the room of its comments."""
    start = bundle.index(b".version")
    end = bundle.index(b"\0", start)
    ptx, count = re.subn(pattern, change, re.sub(rb"//.*", b"", bundle[start:end]))
    assert count > 0, "the pattern is not in the PTX"
    assert len(ptx) <= end - start
    return resealed(bundle[:start] + ptx.ljust(end - start) + bundle[end:])


def with_lanes_traded(register, lanes, instruction):
    """`instruction`, in which `moved` is the register after two lanes have traded it."""
    return (
        b"{ .reg .b32 from, moved; .reg .pred p, q; mov.u32 from, %%laneid; setp.eq.u32 p, from, %d; "
        b"setp.eq.u32 q, from, %d; @p mov.u32 from, %d; @q mov.u32 from, %d; "
        % (*lanes, *reversed(lanes))
        + b"shfl.sync.idx.b32 moved, %s, from, 31, -1; %s }" % (register, instruction)
    )
