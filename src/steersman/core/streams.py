"""Random numbers for compiled code, in streams that depend on nothing but a seed and a number."""

import math
import secrets

import numpy as np

from steersman.core.arrays import Floats
from steersman.core.compiled import Compiled
from steersman.core.errors import InputError, quoted
from steersman.core.jit import inline

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HARD = 64.0  # taken off a normal, to mark it as not yet a gamma draw
_TAIL = 3.6541528853610088  # where the tail of a ziggurat of 256 layers begins


def _ziggurat() -> tuple[Floats, Floats]:
    """The right edges of layers of equal area under exp(−x²/2), and the curve's height there."""
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [area / height, _TAIL]
    while len(edges) < 256:
        edges.append(math.sqrt(-2 * math.log(area / edges[-1] + math.exp(-(edges[-1] ** 2) / 2))))
    x = np.array([*edges, 0.0])
    return x, np.exp(-(x**2) / 2)


_EDGES, _HEIGHTS = _ziggurat()


def checked_seed(seed: int | None) -> int:
    """A user's seed or, for None, a new one."""
    if seed is None:
        return secrets.randbits(32)
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise InputError(f"seed must be a whole number from 0 to 2⁶³ − 1, not {quoted(seed)}")
    return int(seed)


class Random(Compiled):
    """SplitMix64 (Steele, Lea and Flood 2014), with the names of NumPy's generators.

    Its state is one counter, so that a draw need not wait for the one before it.
    """

    state = np.uint64(0)

    def seed(self, seed: int, stream: int) -> None:
        self.state = _mixed(_mixed(np.uint64(seed) + _GOLDEN) + np.uint64(stream) * _GOLDEN)

    def bits(self) -> np.uint64:
        self.state += _GOLDEN
        return _mixed(self.state)

    def random(self) -> float:
        """Uniform on [0, 1)."""
        return _unit(self.bits())

    def integers(self, low: int, high: int | None = None) -> int:
        """Uniform from `low` to `high` − 1 or, given one number, from 0 to just below it."""
        if high is None:
            return int(self.random() * low)
        return low + int(self.random() * (high - low))

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return low + self.random() * (high - low)

    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        """By the ziggurat of Marsaglia and Tsang (2000)."""
        return loc + scale * self._normal_from(self.bits())

    def normals(self, out: Floats) -> None:
        """Fill an array with standard normals: first, in a tight loop, the 99% that are easy."""
        start, all_easy = self.state + _GOLDEN, True
        for i in range(len(out)):
            z, easy = _ziggurat_point(_mixed(start + np.uint64(i) * _GOLDEN))
            out[i], all_easy = z if easy else math.nan, all_easy & easy
        self.state += np.uint64(len(out)) * _GOLDEN
        for i in range(0 if all_easy else len(out)):
            if math.isnan(out[i]):
                out[i] = self._normal_from(_mixed(start + np.uint64(i) * _GOLDEN))

    def _normal_from(self, bits: np.uint64) -> float:
        while True:
            (z, easy), layer = _ziggurat_point(bits), bits & np.uint64(255)
            if easy:
                return z
            if layer == 0:
                return math.copysign(self._tail(), z)
            low, high = _HEIGHTS[layer], _HEIGHTS[layer + np.uint64(1)]
            if low + self.random() * (high - low) < math.exp(-z * z / 2):
                return z
            bits = self.bits()

    def _tail(self) -> float:
        while True:
            x, y = -math.log(1 - self.random()) / _TAIL, -math.log(1 - self.random())
            if 2 * y > x * x:
                return _TAIL + x

    def gamma(self, shape: float, scale: float = 1.0) -> float:
        """By the rejection of Marsaglia and Tsang (2000)."""
        return scale * self._gamma_from(shape, self.normal(), self.random())

    def gammas(self, shapes: Floats, out: Floats) -> None:
        """Fill an array with gamma draws: first, in a tight loop, most of them."""
        self.normals(out)
        start = self.state + _GOLDEN
        for i in range(len(out)):
            x, easy = _gamma_point(shapes[i], out[i], _unit(_mixed(start + np.uint64(i) * _GOLDEN)))
            out[i] = x if easy & (shapes[i] >= 1) else out[i] - _HARD
        self.state += np.uint64(len(out)) * _GOLDEN
        for i in range(len(out)):
            if out[i] < 0:
                u = _unit(_mixed(start + np.uint64(i) * _GOLDEN))
                out[i] = self._gamma_from(shapes[i], out[i] + _HARD, u)

    def _gamma_from(self, shape: float, z: float, u: float) -> float:
        if not shape > 0:
            return math.nan
        boost = 1.0 if shape >= 1 else math.pow(1 - self.random(), 1 / shape)
        shape = shape if shape >= 1 else shape + 1
        while True:
            (x, easy), d = _gamma_point(shape, z, u), shape - 1 / 3
            if easy or (x > 0 and not math.log(u) >= z * z / 2 + d - x + d * math.log(x / d)):
                return x * boost
            z, u = self.normal(), self.random()

    def beta(self, a: float, b: float) -> float:
        x = self.gamma(a)
        return x / (x + self.gamma(b))

    def chisquare(self, freedom: float) -> float:
        return 2 * self.gamma(freedom / 2)

    def shuffle(self, items: np.ndarray) -> None:
        for i in range(len(items) - 1, 0, -1):
            j = self.integers(i + 1)
            items[i], items[j] = items[j], items[i]


@inline
def _mixed(x: np.uint64) -> np.uint64:
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> np.uint64(31)


@inline
def _unit(bits: np.uint64) -> float:
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@inline
def _gamma_point(shape: float, z: float, u: float) -> tuple[float, bool]:
    """The proposal d(1 + y)³ for a normal z, and whether a uniform u surely accepts it.

    The log of the chance to accept is −3d ∫ t³/(1 + t) from 0 to y, which this bounds.
    """
    d = shape - 1 / 3
    root = 1 + z / math.sqrt(9 * d)
    return d * root * root * root, (1 - u) * 108 * d * min(root, 1.0) > (z * z) * (z * z)


@inline
def _ziggurat_point(bits: np.uint64) -> tuple[float, bool]:
    """A point across a random layer, and whether the layer is wholly under the curve there."""
    layer = bits & np.uint64(255)
    z = float(np.int64(bits) >> 11) * 2.0**-52 * _EDGES[layer]
    return z, abs(z) < _EDGES[layer + np.uint64(1)]
