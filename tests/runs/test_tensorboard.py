from tensorboard import context
from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
from tensorboard.plugins import base_plugin
from tensorboard.plugins.hparams import api_pb2, backend_context, get_experiment

import rltrain
from tests.helpers import tiny


def test_the_hparams_tab_has_the_keys_of_every_run():
    for agent in ("dqn", "ppo"):
        rltrain.train(*tiny(agent, steps=30), f"run_dir=runs/{agent}")
    events = plugin_event_multiplexer.EventMultiplexer().AddRunsFromDirectory("runs")
    events.Reload()
    board = base_plugin.TBContext(data_provider=data_provider.MultiplexerDataProvider(events, "runs"))
    request = api_pb2.GetExperimentRequest()
    experiment = get_experiment.Handler(context.RequestContext(), backend_context.Context(board), "", request).run()
    assert {"agent.tau", "agent.epochs"} <= {info.name for info in experiment.hparam_infos}
    assert "eval/return_mean" in {info.name.tag for info in experiment.metric_infos}
