"""The check that two sides computed the same thing."""

import math
from collections.abc import Sequence

from .errors import Failure

# Parts of the largest output. TF32 has as many significant bits as f16.
TOLERANCES = {"f32": 1e-4, "tf32": 5e-3, "f16": 5e-3}


def require_agreement(
    ours: Sequence[float], theirs: Sequence[float], peer: str, precision: str
) -> None:
    """The outputs are the first steps' losses, or some elements of a product."""
    if not ours or len(ours) != len(theirs):
        raise Failure(f"Yoke gave {len(ours)} outputs, and {peer} {len(theirs)}")
    largest = max((abs(value) for value in theirs if math.isfinite(value)), default=0)
    for index, (own, other) in enumerate(zip(ours, theirs, strict=True)):
        if not abs(own - other) <= TOLERANCES[precision] * largest:
            raise Failure(
                f"the results differ: output {index + 1} of {len(ours)} is {own:.7g} "
                f"in Yoke, but {other:.7g} in {peer}"
            )
