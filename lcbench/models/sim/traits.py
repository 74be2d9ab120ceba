"""How a simulated model behaves, spelt out in its name: `sim/forgetful,window=4096`."""

import math
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from lcbench.errors import InputError

PRESETS: dict[str, dict[str, Any]] = {
    "perfect": {"top": 1, "point": None},
    "forgetful": {},
    "cliff": {"slope": 200},
    "plateau": {"top": 0.85, "point": None},
    "guessing": {"top": 0.125, "point": None, "correlation": 0},
    "truncating": {"top": 1, "point": None, "window": 4096},
}


class Traits(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # Accuracy is logistic in log size, from `top` down to `floor`. At `point` cards it is 90%.
    point: float | None = Field(300, gt=0)
    slope: float = Field(2.2, gt=0)
    top: float = Field(0.995, ge=0, le=1)
    floor: float = Field(0.125, ge=0, lt=0.9)
    dip: float = Field(0, ge=0, le=1)  # the share of right answers that the middle third of the guide loses
    correlation: float = Field(0.1, ge=0, lt=1)  # between answers about one guide
    advertised: int = Field(1_000_000, ge=64)
    window: int | None = Field(None, ge=64)
    cut: Literal["start", "half", "middle", "refuse"] = "start"
    counts: bool = True  # whether replies carry token counts, and the window is told

    def accuracy(self, cards: int) -> float:
        if self.point is None or not cards:
            return self.top
        # A model that never reaches 90% has lost a tenth of its skill at `point`.
        odds = (self.top - 0.9) / (0.9 - self.floor) if self.top > 0.9 else 1 / 9
        steps = min(700.0, self.slope * math.log(cards / self.point))
        return self.floor + (self.top - self.floor) / (1 + odds * math.exp(steps))


def traits_of(name: str) -> Traits:
    chosen: dict[str, Any] = {}
    for part in name.split(","):
        key, equals, value = part.partition("=")
        if not equals and part not in PRESETS:
            raise InputError(f"There is no simulated model {part!r}. Choose from: sim/{', sim/'.join(PRESETS)}.")
        chosen |= {key: value} if equals else PRESETS[part]
    try:
        return Traits(**chosen)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"sim/{name}: {first['loc'][0]}: {first['msg']}. The traits are: {', '.join(Traits.model_fields)}."
        ) from None
