"""The hash under which some files store category labels: CityHash64, version 1.0.

Later versions of CityHash give other values, and those are the ones that packages offer.
"""

_MASK = 2**64 - 1
_K0 = 0xC3A5C85C97CB3127
_K1 = 0xB492B66FBE98F273
_K2 = 0x9AE16A3B2F90404F
_K3 = 0xC949D7C7509E6557
_MULTIPLIER = 0x9DDFEA08EB382D69


def category_hash(text: str) -> int:
    """The low 32 bits of the hash of the text's UTF-8, unsigned."""
    data = text.encode(errors="surrogatepass")
    if len(data) <= 16:
        hashed = _up_to_16(data)
    elif len(data) <= 32:
        hashed = _up_to_32(data)
    elif len(data) <= 64:
        hashed = _up_to_64(data)
    else:
        hashed = _over_64(data)
    return hashed & 0xFFFFFFFF


# Sums and products may run past 64 bits: whatever shifts them down masks them first.


def _word(data: bytes, start: int, size: int = 8) -> int:
    return int.from_bytes(data[start : start + size or None], "little")


def _rotate(value: int, bits: int) -> int:
    value &= _MASK
    return (value >> bits | value << (64 - bits)) & _MASK


def _mix(value: int) -> int:
    value &= _MASK
    return value ^ value >> 47


def _combine(first: int, second: int) -> int:
    return _mix((second ^ _mix((first ^ second) * _MULTIPLIER)) * _MULTIPLIER) * _MULTIPLIER


def _up_to_16(data: bytes) -> int:
    size = len(data)
    if size > 8:
        last = _word(data, -8)
        return _combine(_word(data, 0), _rotate(last + size, size)) ^ last
    if size >= 4:
        return _combine(size + 8 * _word(data, 0, 4), _word(data, -4, 4))
    if size:
        return _mix((data[0] + 256 * data[size // 2]) * _K2 ^ (size + 4 * data[-1]) * _K3) * _K2
    return _K2


def _up_to_32(data: bytes) -> int:
    a, b, c, d = _word(data, 0) * _K1, _word(data, 8), _word(data, -8) * _K2, _word(data, -16) * _K0
    return _combine(_rotate(a - b, 43) + _rotate(c, 30) + d, a + _rotate(b ^ _K3, 20) - c + len(data))


def _up_to_64(data: bytes) -> int:
    def half(a: int, b: int, c: int, last: int) -> tuple[int, int]:
        spread = _rotate(a + last, 52) + _rotate(a + b + c, 31) + _rotate(a, 37) + _rotate(a + b, 7)
        return a + b + c + last, spread

    start = _word(data, 0) + (len(data) + _word(data, -16)) * _K0
    v = half(start, _word(data, 8), _word(data, 16), _word(data, 24))
    w = half(_word(data, 16) + _word(data, -32), _word(data, -24), _word(data, -16), _word(data, -8))
    return _mix(_mix((v[0] + w[1]) * _K2 + (w[0] + v[1]) * _K0) * _K0 + v[1]) * _K2


def _over_64(data: bytes) -> int:
    def absorb(start: int, a: int, b: int) -> tuple[int, int]:
        first, second, third, last = (_word(data, start + step) for step in (0, 8, 16, 24))
        a += first
        total = a + second + third
        return (total + last) & _MASK, (_rotate(b + a + last, 21) + _rotate(total, 44) + a) & _MASK

    size = len(data)
    x, y, z = _word(data, 0), _word(data, -16) ^ _K1, _word(data, -56) ^ _K0
    v, w = absorb(size - 64, size, y), absorb(size - 32, size * _K1, _K0)
    z += _mix(v[1]) * _K1
    x, y = _rotate(z + x, 39) * _K1, _rotate(y, 33) * _K1
    for start in range(0, size - 64, 64):
        x = _rotate(x + y + v[0] + _word(data, start + 16), 37) * _K1 ^ w[1]
        y = _rotate(y + v[1] + _word(data, start + 48), 42) * _K1 ^ v[0]
        z = _rotate(z ^ w[0], 33)
        v, w = absorb(start, v[1] * _K1, x + w[0]), absorb(start + 32, z + w[1], y)
        x, z = z, x
    return _combine(_combine(v[0], w[0]) + _mix(y) * _K1 + z, _combine(v[1], w[1]) + x)
