import numpy as np
import pytest

from rltrain.choosing.finals import Finalist, Finals, Scores
from rltrain.jobs import accounts
from rltrain.measures.comparing import gap, largest_rare_loss

LUCK = np.random.default_rng(0).normal(0, 100, 4000)  # What an episode gives any policy.


def finalist(step, evaluated, candidate=None, remembers=False):
    returns = evaluated + np.random.default_rng(step).normal(0, 1, 10)
    return Finalist(candidate, step, remembers, Scores(returns, returns), length=1)


def hold(truths, allowance=1e6, noise=1.0, rare_loss=0.0):
    """Gives the winner, and the most episodes that any played."""
    counts = [0]

    def play(finalist, episodes):
        own = np.random.default_rng([1, finalist.step]).normal(0, noise, episodes)
        returns = truths[finalist] + LUCK[:episodes] + own
        counts.append(episodes)
        return Scores(returns, returns), episodes

    return Finals(list(truths), rare_loss, span=10).hold(play, allowance), max(counts)


def test_a_gap_by_hand():
    found = gap([5, 8, 11, 99], [4, 5, 6], rare_loss=3)
    assert (found.mean, found.error, found.episodes) == pytest.approx((3, (4 / 3 + 1) ** 0.5, 3))
    assert found.highest == pytest.approx(3 + 9.925 * found.error, rel=1e-3)


def test_only_an_exceptional_fall_is_a_rare_loss():
    returns = np.random.default_rng(0).normal(50, 1, 500)
    assert largest_rare_loss(returns) == 0
    returns[321] -= 2000
    assert largest_rare_loss(returns) == pytest.approx(2000, abs=5)


def test_luck_in_the_evaluations_does_not_choose():
    lucky, good = finalist(1, evaluated=0.2), finalist(2, evaluated=0)
    assert lucky.merit > good.merit
    assert hold({lucky: 0, good: 3}) == (good, 20)


def test_a_small_lead_takes_more_episodes_than_a_large_one():
    older, newest = finalist(1, 0), finalist(2, 0)
    winner, episodes = hold({older: 0.25, newest: 0})
    assert winner is older
    assert episodes >= 320


def test_the_newest_weights_win_a_tie():
    older, newest = finalist(1, 0.3), finalist(2, 0)
    assert hold({older: 0, newest: 0}, noise=0)[0] is newest


def test_a_policy_without_a_state_wins_a_tie():
    remembering, plain = finalist(1, 0, "first", remembers=True), finalist(2, 0, "second")
    assert hold({remembering: 0, plain: 0}, noise=0)[0] is plain


def test_a_lead_that_one_unseen_loss_would_undo_does_not_count():
    risky, newest = finalist(1, 3), finalist(2, 0)
    assert hold({risky: 3, newest: 0}, allowance=200, noise=0, rare_loss=2000)[0] is newest


@pytest.mark.parametrize("allowance", [0, 10, 100, 1000])
def test_it_keeps_to_its_allowance(allowance):
    assert 2 * hold({finalist(1, 0): 0, finalist(2, 0): 0}, allowance, noise=50)[1] <= allowance


def test_the_account_names_the_rival_that_went_furthest():
    winner, close, early = (finalist(step, 0, name) for step, name in enumerate(["winner", "close", "early"]))
    for own, truth in ((winner, 0.01), (close, 0)):
        returns = truth + LUCK[:80] + np.tile([0.1, -0.1], 40) * (own is close)
        own.fresh = Scores(returns, returns)
    finals = Finals([winner, close, early], 0.0, span=10)
    assert finals.lead(winner, early).lowest < finals.lead(winner, close).lowest
    reason = accounts._why_it(winner, finals, {x.candidate: x for x in (winner, close, early)})
    assert reason.startswith("It led close by 0.01 on the same 80 episodes")
