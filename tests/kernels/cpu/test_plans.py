"""How much memory a program takes, while it is traced and when it runs."""

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from rltrain.kernels.cpu.aot import make_plan
from rltrain.kernels.cpu.steps import Loop, Product


def test_tracing_frees_temporaries_as_an_eager_call_does():
    freed = []

    def step(x):
        y = x.exp()
        reference = StorageWeakRef(y.untyped_storage())
        x.copy_(y)
        del y
        freed.append(reference.expired())

    make_plan(step, [torch.ones(9)])
    assert freed == [True]


def test_products_are_written_straight_into_what_joins_them():
    def step(a, b, total):
        total.copy_(torch.cat([(a @ b).flatten(), (b @ a).flatten()]).sum())

    plan = make_plan(step, [torch.ones(16, 16), torch.ones(16, 16), torch.ones(())])
    assert [type(step) for step in plan.steps] == [Product, Product, Loop, Loop]
    assert [plan.place(step.c.view)[1] for step in plan.steps[:2]] == [0, 16 * 16 * 4]


def test_an_activation_takes_the_place_of_its_input():
    def step(x):
        x.copy_((x @ x).tanh() @ x)

    first, activation, second, _ = make_plan(step, [torch.ones(16, 16)]).steps
    assert activation.reads == activation.stored == [first.c.view] == [second.a.view]
