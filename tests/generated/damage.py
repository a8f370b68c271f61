"""Seeded edits of a JSON value, which keep it JSON but seldom keep it right."""

import copy

NUMBERS = [-1, 0, 0.5, 1, 2, 3, 7, 8, 24, 64, 96, 128, 256, 512, 1024, 2**24, 2**30, 2**40, 2**63, 1e-9, 1e30, 1e300]
OTHERS = [None, True, False, "", "sm_80", "\0", [], {}, float("nan"), float("inf")]


def places(value):
    """Each container with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def damaged(value, random):
    value = copy.deepcopy(value)
    for _ in range(random.randint(1, 3)):
        if not (everywhere := list(places(value))):
            break
        holder, key = random.choice(everywhere)
        old = holder[key]
        if isinstance(old, int | float) and random.random() < 0.8:
            holder[key] = not old if isinstance(old, bool) else random.choice([*NUMBERS, old * 2, old // 2])
        elif random.random() < 0.3:
            del holder[key]
        else:
            other, other_key = random.choice(everywhere)
            holder[key] = copy.deepcopy(random.choice([*OTHERS, other[other_key]]))
    return value
