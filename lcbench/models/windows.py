"""The few window sizes that lcbench loads. Each change reloads the model and loses its cache."""

_SMALLEST = 4096
# Past this size a doubling can be what pushes a laptop out of memory, so steps grow by half or a third.
_DOUBLING_UP_TO = 32_768


def window_for(tokens: int, advertised: int | None = None) -> int:
    """The smallest step that holds this many tokens, but no more than the model can take."""
    step = _SMALLEST
    while step < tokens:
        if step >= _DOUBLING_UP_TO and tokens <= step * 3 // 2:
            step = step * 3 // 2
        else:
            step *= 2
    return min(step, advertised or step)


def first_window(advertised: int | None) -> int:
    return window_for(0, advertised)
