"""Random programs for the compiler. Each function draws shapes, strides and signs, and gives a program and inputs."""

import torch
from torch.nn import functional as f

# Around the widths of vectors, tiles, masks and blocks.
SIDES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 51, 63, 64, 65, 96, 100, 128, 129, 255, 260, 390, 530]


def strided(rng, *shape, dtype=torch.float32):
    """Random numbers, and a function that views them with this shape: turned, with gaps, or off a cache line."""
    order = rng.sample(range(len(shape)), len(shape)) if rng.random() < 0.5 else list(range(len(shape)))
    cuts = [(0, 1) if rng.random() < 0.75 else (rng.randrange(4), rng.choice([1, 1, 2])) for _ in shape]
    whole = [start + (shape[axis] - 1) * step + 1 for axis, (start, step) in zip(order, cuts, strict=True)]
    numbers = torch.randn(whole, generator=torch.Generator().manual_seed(rng.getrandbits(32)))
    if not dtype.is_floating_point:
        numbers = numbers > 0 if dtype == torch.bool else (numbers * 4).long()

    def view(x):
        return x[tuple(slice(start, None, step) for start, step in cuts)].movedim(list(range(len(shape))), order)

    return numbers.to(dtype), view


def gradients(y, *inputs):
    return [y, *torch.autograd.grad(y, inputs, y.detach().tanh() + 0.5)]


def product(rng):
    m, k, n = (rng.choice(SIDES) for _ in range(3))
    (a, left), (b, right) = strided(rng, m, k), strided(rng, k, n)
    repeats = rng.random() < 0.1
    return lambda a, b: [(left(a)[:1].expand(m, k) if repeats else left(a)) @ right(b)], [a, b / k**0.5]


def sparse_product(rng):
    """Only a ReLU's outputs have their zeros skipped, so `clamp` shows what the dense product gives."""
    m, k, n = (rng.choice([side for side in SIDES if side >= 32]) for _ in range(3))
    (a, left), (b, right) = strided(rng, m, k), strided(rng, k, n)
    a += rng.choice([-9, -2, -1, -0.5, 0, 9])
    if rng.random() < 0.3:
        right(b)[rng.randrange(k), rng.randrange(n)] = rng.choice([torch.nan, torch.inf])
    if rng.random() < 0.2:
        left(a)[rng.randrange(m), rng.randrange(k)] = torch.nan

    def program(a, b):
        skipping, dense = left(a.relu()) @ right(b), left(a.clamp(min=0)) @ right(b)
        return [skipping, (skipping != dense).sum()]

    return program, [a, b / k**0.5]


def convolution(rng):
    window = [rng.choice([1, 2, 3, 3, 4, 8]) for _ in range(2)]
    stride, padding = ([rng.choice(choices) for _ in range(2)] for choices in ([1, 1, 2, 3, 4], [0, 0, 1, 2]))
    channels, filters = rng.choice([1, 3, 4, 8, 16, 32, 40]), rng.choice([1, 5, 16, 32, 33, 64])
    images, pictured = strided(rng, rng.choice([1, 2, 5]), channels, *(x + rng.randrange(12) for x in window))
    weight, filtered = strided(rng, filters, channels, *window)
    # Whole numbers add up exactly, so that rounding cannot tip a ReLU.
    images, weight, bias = images.round(), weight.round(), torch.full((filters,), rng.choice([-20.5, -0.5]))
    before, after = (rng.choice([torch.relu, torch.relu, torch.neg]) for _ in range(2))

    def program(images, weight, bias):
        inputs = [x.detach().requires_grad_() for x in (pictured(images), filtered(weight), bias)]
        y = after(f.conv2d(before(inputs[0]), *inputs[1:], stride=stride, padding=padding))
        return [y, *torch.autograd.grad(y, inputs, y.detach().clamp(-2, 2) + 1)]

    return program, [images, weight, bias]


def _shape(rng):
    shape = [rng.choice(SIDES[:9]) for _ in range(rng.randrange(3))]
    shape.insert(rng.randint(0, len(shape)), rng.choice([*SIDES, 2100]))
    return shape


def elementwise(rng):
    shape = _shape(rng)
    (a, first), (b, second) = strided(rng, *shape), strided(rng, *(rng.choice([1, x, x]) for x in shape))
    unary = rng.choice([torch.tanh, torch.sigmoid, torch.erf, torch.abs, f.relu, f.elu, f.gelu, f.silu, f.softplus])
    binary = rng.choice([torch.add, torch.sub, torch.mul, torch.maximum, torch.minimum])

    def program(a, b):
        x, y = (view.detach().requires_grad_() for view in (first(a), second(b)))
        found = gradients(binary(unary(x), y), x, y)
        first(a).mul_(0.5).add_(second(b).abs().clamp(min=0.1).log())
        return [*found, first(a).floor(), first(a).clamp(max=9).exp()]

    return program, [a * rng.choice([1, 1, 30]), b]


def extremes(rng):
    """A ratio to torch's result shows the relative error, however large or small the result is."""
    sizes = [
        0,
        80,
        200,
        torch.inf,
        torch.nan,
        *(10 ** rng.uniform(-30, 1.9) for _ in range(40)),
        10 ** rng.uniform(3, 38),
    ]
    x = torch.tensor([*sizes, *(-size for size in sizes)])
    function = rng.choice([torch.exp, torch.log, torch.tanh, torch.sqrt, torch.floor, torch.sigmoid, f.softplus, f.elu])
    return lambda x, exact: [function(x), function(x) / exact], [x, function(x)]


def reduction(rng):
    shape = _shape(rng)
    x, view = strided(rng, *shape)
    axes = rng.sample(range(len(shape)), rng.randint(1, len(shape)))
    flawed = x.round()  # With ties.
    if rng.random() < 0.5:
        view(flawed)[tuple(map(rng.randrange, shape))] = rng.choice([torch.nan, torch.inf, -torch.inf])
    extreme = rng.choice([torch.amax, torch.amin])

    def program(x, flawed):
        y = view(x).detach().requires_grad_()
        exact = [extreme(view(flawed), axes), view(flawed).sum(axes), view(flawed).argmax(axes[0])]
        return [*exact, y.mean(axes), *gradients(y.log_softmax(axes[0]), y)]

    return program, [x - rng.choice([0, 50]), flawed]


def other_types(rng):
    shape = _shape(rng)
    types = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.float64, torch.float32]
    own, other = rng.choice(types), rng.choice(types)
    (a, first), (b, second) = strided(rng, *shape, dtype=own), strided(rng, *shape, dtype=own)
    axis = rng.randrange(len(shape))

    def program(a, b):
        x, y = first(a), second(b)
        found = [x * y, x + y, x.maximum(y), x < y, x.logical_and(y), x.logical_not(), torch.where(x != y, x, y)]
        found += [x.masked_fill(y > 0, 1), x.amin(axis), x.sum(axis), (x > 0).sum(), x.float() / 2]
        if own != torch.bool:
            found += [x.abs().to(other), x.sgn(), x.relu(), x.clamp(1, 3), x.argmax(axis)]
        return [*found, x.gather(axis, (y > 0).long() * (shape[axis] - 1))]

    return program, [a, b]


THRESHOLD = 0.1234  # Some moves give 0 or 1 up to rounding, which would then decide a comparison with those.
MOVES = [
    lambda a, b: a + b,
    lambda a, b: a.mul_(0.5).add_(b.clone()),
    lambda a, b: a.T * b.tanh(),
    lambda a, b: a - b.mean(0),
    lambda a, b: a.amax(1, keepdim=True) - b,
    lambda a, b: torch.cat([a[:, 3:], b[:, :3]], 1),
    lambda a, b: a[2:].copy_(b[:-2].clone()).sum(0) / 9 + a,
    lambda a, b: a.T.copy_(b + 1),
    lambda a, b: (a.tanh() @ b.tanh()).tanh(),  # Large terms would cancel, and leave mostly their rounding.
    lambda a, b: a.gather(1, (b > THRESHOLD).long()),
    lambda a, b: a.scatter_add(0, (b > THRESHOLD).long(), b / 9),
    lambda a, b: torch.cat([a.flatten(), (a @ b).flatten() / 9]).view(2, *a.shape).mean(0),
    lambda a, b: torch.stack([a, b])[1],
    lambda a, b: a.copy_(b.T @ b).div_(b.square().sum() + 1),
]


def reordering(rng):
    """Steps that read and write each other's memory, which fusing and sharing must keep in order."""
    moves = [(rng.choice(MOVES), rng.randrange(4), rng.randrange(4)) for _ in range(12)]
    side = rng.choice([5, 16, 19])

    def program(*inputs):
        values = list(inputs)
        for move, first, second in moves:
            values.insert(0, move(values[first], values[second]))
        return values[::5]

    return program, [
        torch.randn(side, side, generator=torch.Generator().manual_seed(rng.getrandbits(32))) for _ in range(4)
    ]


KINDS = [product, sparse_product, convolution, elementwise, extremes, reduction, other_types, reordering]
