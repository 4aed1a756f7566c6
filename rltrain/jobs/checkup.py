"""`rltrain check`: playing an env at random for a few seconds, and saying what training would meet."""

from collections.abc import Iterator
from contextlib import closing

from rltrain.config.check import check
from rltrain.config.compose import Composer
from rltrain.config.instantiate import build_group
from rltrain.config.overrides import Overrides
from rltrain.config.resolving import resolve
from rltrain.envs import EnvFactory, EnvFailure
from rltrain.envs.failures import SeveralAgents
from rltrain.envs.games.survey import MOST_STEPS, survey_game
from rltrain.envs.survey import Ask, Survey, survey
from rltrain.envs.trials.copies import trying
from rltrain.errors import TrainingError, UsageError
from rltrain.jobs import findings
from rltrain.jobs.games.findings import check_lines


def check_env(composer: Composer, given: Overrides) -> Iterator[findings.Line]:
    """A name and a finding for each line. After the last, it raises if training would be refused or would fail."""
    files = composer.read_files(given)
    config = check(resolve(composer.with_values(files.config, given)))
    factory: EnvFactory = build_group(config, "env")
    yield "env", factory.id
    try:
        found, lines = _survey(factory)
    except EnvFailure as error:
        raise TrainingError(f"The check stopped: {error}.") from error
    yield from lines
    for name, reason in files.reasons.items():
        yield f"agent={config['choices']['agent']}" if name == "chose" else f"  {name}", reason
    if faults := findings.faults(found, several=factory.copies > 1 or config["trainer"]["actors"] > 0):
        raise UsageError(" ".join(faults))
    if found.play is not None and found.play.failure:
        fix = "To train in spite of that, set env.on_error=skip."
        raise TrainingError(f"At step {len(found.play.rewards) + 1} of random play, {found.play.failure}. {fix}")


def _survey(factory: EnvFactory) -> tuple[Survey, Iterator[findings.Line]]:
    try:
        found = survey(factory, Ask(thorough=True))
    except SeveralAgents:
        game = survey_game(factory, MOST_STEPS, Ask(thorough=True))
        return game.copies, check_lines(game)
    with trying(), factory.folder(), closing(factory.make()) as env:
        return found, findings.lines(found, factory, env.observation_space)
