"""The few window sizes that lcbench loads, and their memory. Each change reloads the model and loses its cache."""

from lcbench.models.base import ServerInfo

# A quantised block of 32 values has a scale of two bytes.
BYTES_A_VALUE = {"f16": 2, "q8_0": 34 / 32, "q4_0": 18 / 32}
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


def least_memory(info: ServerInfo, window: int, cache_type: str) -> int:
    """The bytes of its weights and its KV cache, as far as they are known before it is loaded."""
    return (info.weights_bytes or 0) + round((info.cache_values or 0) * window * BYTES_A_VALUE[cache_type])
