"""The loop, for a game. Every team's learner counts the env's steps, so all have the same schedules."""

from rltrain.games.collector import GameCollector
from rltrain.games.monitor import GameMonitor, Jury
from rltrain.kernels import Kernel
from rltrain.spaces.games import GameSpaces
from rltrain.training import Settings, Trainer
from rltrain.training.learner import Learner
from rltrain.types import State


class GameTrainer(Trainer):
    collector: GameCollector

    def __init__(self, settings: Settings, learners: dict[str, Learner], collector: GameCollector, jury: Jury) -> None:
        """The `learners` are in the order of the collector's benches."""
        first, *self._others = learners.values()
        super().__init__(settings, first, collector, jury.referee.evaluator)
        self.learners = learners
        self.jury = jury
        self.spaces = GameSpaces.of(collector.game)
        self.monitor = GameMonitor(learners, collector, jury)
        self.view.teams = {bench.team.name: bench.agent for bench in collector.benches}
        self._teams = list(zip(learners.values(), collector.benches, strict=True))

    def rehearse(self) -> list[Kernel]:
        return [kernel for learner, bench in self._teams for kernel in learner.rehearse(bench.rows)]

    def state_dict(self) -> State:
        league = self.jury.league and self.jury.league.state_dict()
        return super().state_dict() | {"others": [learner.state_dict() for learner in self._others], "league": league}

    def load_state_dict(self, state: State, buffer: State | None) -> None:
        first, *buffers = [None] * len(self.learners) if buffer is None else buffer["teams"]
        for learner, own, steps in zip(self._others, state["others"], buffers, strict=True):
            learner.load_state_dict(own)
            learner.refill() if steps is None else learner.buffer.load_state_dict(steps)
        if self.jury.league is not None:
            self.jury.league.load_state_dict(state["league"])
        super().load_state_dict(state, first)

    def _buffer_state(self) -> State:
        return {"teams": [learner.buffer.state_dict() for learner in self.learners.values()]}

    def _collect(self) -> None:
        self.phase = "collecting"
        played = self.collector.play(self.clock)
        self.phase = "learning"
        if played.episodes:
            self.monitor.episodes(played.episodes)
        for (learner, bench), step in zip(self._teams, played.steps, strict=True):
            for lane in bench.lanes_of(played.cut):
                learner.buffer.cut_episode(lane)
            if step is not None:
                learner.buffer.add(learner.agent.units.observe(step, learner.clock))
            learner.clock.episodes += len(played.episodes)
            learner.count_steps(self.collector.count)
        self.phase = "between"
        self.view.step = played.steps[0]
        self.view.infos = played.infos
        self.callbacks.call("on_step", self.view)
