"""How hard the campaign tries: briefly by default, and at length with TORTURE_SCALE=full.

TORTURE_SEED picks other inputs and moments. TORTURE_SCALE may also be a share of the full
campaign, such as 0.1.
"""

import math
import os

SEED = int(os.environ.get("TORTURE_SEED") or 0)

_SCALE = os.environ.get("TORTURE_SCALE") or "0"
_SHARE = 1.0 if _SCALE == "full" else float(_SCALE)

IS_FULL = _SHARE >= 1


def sized(short, full):
    return max(short, math.ceil(full * _SHARE))
