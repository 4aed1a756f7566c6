import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rltrain.buffers import NotEnoughData, ReplayBuffer, Spec

SPEC = {"id": Spec((), np.int64), "extra": (Spec((2, 2), np.uint8), {"odd one": Spec((), bool)})}
ACTIONS = st.lists(st.sampled_from(["add"] * 8 + ["end", "clear"]), max_size=40)


def items(ids):
    ids = np.array(ids)
    return {"id": ids, "extra": (np.ones((*ids.shape, 2, 2), int) * ids[..., None, None], {"odd one": ids % 2 == 1})}


def ids_of(data):
    np.testing.assert_equal(data, items(data["id"]))
    assert data["extra"][0].dtype == np.uint8
    return data["id"].tolist()


def filled(priorities, capacity=8, **settings):
    buffer = ReplayBuffer(SPEC, capacity, seed=0, **{"alpha": 1.0, "epsilon": 0.0} | settings)
    for i, priority in enumerate(priorities):
        buffer.add(items([i]), priority=priority)
    return buffer


def shares(buffer, **options):
    return np.bincount(buffer.sample(20_000, **options).data["id"].ravel()) / 20_000


@given(ACTIONS, st.integers(1, 3), st.integers(1, 7), st.integers(1, 4), st.sampled_from([None, 0.5]))
def test_behaves_like_a_list(actions, lanes, rows, steps, alpha):
    buffer, naive, episode = ReplayBuffer(SPEC, rows * lanes, lanes=lanes, alpha=alpha, seed=0), [], 0
    for t, action in enumerate(actions):
        if action == "clear":
            buffer.clear()
            naive = []
            continue
        ids = [t * lanes + lane for lane in range(lanes)]
        buffer.add(items(ids), ends=[action == "end"] + [False] * (lanes - 1))
        naive = [*naive, [(i, episode if lane == 0 else 0) for lane, i in enumerate(ids)]][-rows:]
        episode += action == "end"
    assert len(buffer) == len(naive) * lanes
    assert ids_of(buffer.gather_all()) == [[row[lane][0] for row in naive] for lane in range(lanes)]

    spans = [
        [row[lane] for row in naive[t : t + steps]] for t in range(len(naive) - steps + 1) for lane in range(lanes)
    ]
    runs = [[i for i, _ in span] for span in spans if span[0][1] == span[-1][1]]
    assert [run for data in buffer.iterate(3, steps=steps) for run in ids_of(data)] == runs
    whole = [run for data in buffer.iterate(3, steps=steps, drop_remainder=True) for run in ids_of(data)]
    assert whole == runs[: len(runs) // 3 * 3]
    if runs:
        assert {tuple(run) for run in ids_of(buffer.sample(500, steps=steps).data)} == set(map(tuple, runs))
        assert sorted(ids_of(buffer.sample(len(runs), steps=steps, replace=False).data)) == runs
    with pytest.raises(NotEnoughData, match=f"holds {len(runs)} "):
        buffer.sample(len(runs) + 1, steps=steps, replace=not runs)


def test_priorities_alpha_and_beta():
    buffer = filled([0.9, 0.1])
    assert shares(buffer) == pytest.approx([0.9, 0.1], abs=0.01)
    buffer.alpha = 0.4
    assert shares(buffer) == pytest.approx([0.7066, 0.2934], abs=0.01)
    data, _, weights = buffer.sample(50, beta=0.6)
    assert weights == pytest.approx(np.where(data["id"] == 0, 0.5902, 1), abs=1e-4)
    assert buffer.sample(50, beta=0).weights.tolist() == [1] * 50


def test_an_item_with_no_priority_gets_the_highest():
    assert shares(filled([3, 2, None])) == pytest.approx([3 / 8, 2 / 8, 3 / 8], abs=0.01)


def test_a_late_priority_for_an_overwritten_item_is_dropped():
    buffer = filled([1, 1], capacity=2)
    sample = buffer.sample(2, replace=False)
    buffer.add(items([2]), priority=1)
    buffer.update_priorities(sample.keys, np.where(sample.data["id"] == 0, 100, 3))
    assert shares(buffer) == pytest.approx([0, 0.75, 0.25], abs=0.01)


def test_no_duplicates_even_when_one_item_has_all_the_mass():
    assert sorted(ids_of(filled([1e9, 0, 0]).sample(3, replace=False).data)) == [0, 1, 2]


def test_a_loaded_buffer_draws_the_same_samples(tmp_path):
    buffer = filled([1, 2, 3, 4, 5], capacity=4, normalize="buffer")
    for _ in range(2):
        buffer.save(tmp_path / "saved")
    loaded = ReplayBuffer.load(tmp_path / "saved")
    for each in (buffer, loaded):
        each.add(items([9]))
    np.testing.assert_equal(tuple(loaded.sample(30, steps=2)), tuple(buffer.sample(30, steps=2)))
    with pytest.raises(FileExistsError):
        buffer.save(tmp_path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: b.add({"id": [1]}), r"item must be a dict with the keys \['id', 'extra'\]"),
        (lambda b: b.add(items([1, 2])), r"item\['id'\] has shape \(2,\), but needs \(1,\)"),
        (lambda b: b.add(items([300])), "uint8 cannot hold"),
        (lambda b: b.add(items([1]), priority=np.nan), "must be finite"),
        (lambda b: b.update_priorities([0], [-1]), "not negative"),
        (lambda b: b.sample(0), "batch_size must be at least 1"),
        (lambda b: ReplayBuffer(SPEC, 4).add(items([1]), priority=1), "uniform"),
    ],
)
def test_bad_input_changes_nothing(call, message):
    buffer = filled([1])
    with pytest.raises(ValueError, match=message):
        call(buffer)
    assert ids_of(buffer.gather_all()) == [[0]]
