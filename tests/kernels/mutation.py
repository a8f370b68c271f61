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
