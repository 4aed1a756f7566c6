import datetime
from pathlib import Path

import numpy as np
import pytest

import rltrain
from rltrain import UsageError
from rltrain.config.surveys import Surveys
from rltrain.jobs import logged
from tests.helpers import SIGNAL_AT, compose, interrupt, same_tensors, tiny

pd = pytest.importorskip("pandas")

HEADER = "day,time,inside,outside,power,reward\n"
ROWS = """1,2024-01-31 23:00,17.5,1200,2.5,0
1,2024-02-01 00:00,19.25,3.5,1.5,0
1,2024-02-01 01:00,20,-4,0.5,5
2,2024-02-13 00:00,21.5,9,0,-1.5
"""
CLEAN = HEADER + ROWS
COLUMNS = "data.columns={episode:day,time:time,observation:[inside,outside],action:power,reward:reward}"
HEATER = "env=tests.plants:Heater", "data.columns={episode:e,action:act,reward:r}"


def read(content, *words, name="log.csv"):
    """For each episode: its observations, its actions in the env's units, its rewards, and whether it terminated."""
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    config, surveys = compose("agent=iql", f"data.path={name}", *(words or [COLUMNS])), Surveys()
    table = logged.open_data(config, surveys)
    has_env = config["env"]["id"] != "none"
    spaces = surveys.of(config["env"], logged.Ask()).spaces if has_env else logged.spaces_of(table, config)
    return [
        (
            x.obs.leaves[0].tolist(),
            np.ravel(spaces.actions.to_batch(x.action, spaces.bounds_in([o[:-1] for o in x.obs.leaves])))
            .round(5)
            .tolist(),
            x.reward.tolist(),
            x.terminated,
        )
        for x, _ in table.fitted(spaces)
    ]


EXPECTED = [
    ([[17.5, 1200], [19.25, 3.5], [20, -4], [20, -4]], [2.5, 1.5, 0.5], [0, 0, 5], True),
    ([[21.5, 9], [21.5, 9]], [0], [-1.5], True),
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def dated(form):
    stamps = [line.split(",")[1] for line in ROWS.splitlines()]
    rows = [
        line.replace(x, f'"{datetime.datetime.fromisoformat(x):{form}}"')
        for line, x in zip(ROWS.splitlines(), stamps, strict=True)
    ]
    return HEADER + "\n".join(reversed(rows))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        ("Gerät 7, Mai\n\n" + GERMAN).encode("cp1252"),
        "Log;;;;;\n;;;;;\n" + GERMAN.replace("1200", "1.200,0").replace("\n2;", "\n;;;;;\n2;") + ";;;;;\n",
        " Day , TIME,Inside,OUTSIDE ,Power,Reward\n" + ROWS.replace(",", ", ").replace("\n2", "\n  \n\n2"),
        CLEAN.replace("1200", '"1,200"').replace(",-4", ",\u22124").replace("\n", ",\n"),
        *map(dated, ["%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p", "%b %d, %Y %H:%M", "%Y/%m/%d %H:%M:%S"]),
    ],
    ids=range(11),
)
def test_a_file_as_people_save_it_loses_no_reward(content):
    assert read(content) == EXPECTED


def test_xlsx_and_parquet():
    Path("log.csv").write_text(CLEAN)
    frame = pd.read_csv("log.csv", parse_dates=["time"])
    frame.set_index("time").to_parquet("log.parquet")
    with pd.ExcelWriter("log.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About")
        frame.to_excel(book, sheet_name="Log", startrow=2, startcol=1, index=False)
    assert read(None, name="log.parquet") == read(None, name="log.xlsx") == EXPECTED
    frame.assign(outside=[1, 2, None, 4]).to_excel("log.xlsx", startrow=2, index=False)
    with pytest.raises(UsageError, match="row 6, the column outside is empty"):
        read(None, name="log.xlsx")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\n" + CLEAN.replace("\n2,", "\n\n2,").replace("21.5", ""), "row 8, the column inside is empty"),
        (CLEAN.replace("3.5", "n/a"), "row 3, the column outside holds 'n/a'"),
        (CLEAN.replace("3.5", "inf"), "row 3, the column outside holds inf"),
        (CLEAN.replace("1.5,0", "1.5,"), "row 3, the column reward is empty"),
        (CLEAN.replace("1.5,0", ","), "row 3, the column power is empty"),
        (CLEAN.replace("3.5", "3,5"), "row 3 has more cells than the header"),
        (GERMAN.replace("3,5", "3.5"), "row 3, the column outside holds '3.5'"),
        (HEADER.replace(",", ";") + "1;1;1.200;3;1;0\n", r"row 2 has '1\.200' in the column inside.*data\.decimal"),
        (HEADER + "1,01/02/2024,1,1,1,1\n1,02/01/2024,1,1,1,1\n", "row 2, the column time .* day or the month"),
        (CLEAN.replace("01:00", "00:00"), "row 4, the column time .* another row"),
        (CLEAN.replace("2024-02-13 00:00", "soon"), "row 5, the column time holds 'soon'"),
        (CLEAN.replace("outside", "outsid"), "no column outside.*Did you mean outsid"),
        (HEADER, "no rows"),
        (b"", "is empty"),
        (CLEAN.replace("21.5", "about 21"), "row 5, the column inside holds 'about 21', which"),
    ],
    ids=range(15),
)
def test_a_fault_is_named_by_its_row_and_column(content, message):
    with pytest.raises(UsageError, match=message):
        read(content)


def test_the_decimal_mark_can_be_given():
    text = HEADER.replace(",", ";") + "1;1;1.200;3;1;0\n"
    found = [read(text, COLUMNS, f"data.decimal={mark}")[0][0][0][0] for mark in ("comma", "point")]
    assert found == pytest.approx([1200, 1.2])


def test_with_no_columns_it_lists_them_before_any_work():
    Path("log.csv").write_text("A title\n" + CLEAN)
    with pytest.raises(UsageError, match=r"are day, time, inside, outside, power, reward\. .*\n.*data.columns.reward="):
        rltrain.train("agent=bc", "data.path=log.csv")
    assert not list(Path().glob("runs/*"))


def test_an_env_gives_the_names_and_how_episodes_end():
    text = "e,noise,inside,act,r\na,0,15,Heat,1\nb,0,25,idle,1\n" + "a,1,16,heat ,1\n" * 3 + "b,2,26,,\n"
    first, second = read(text, *HEATER)
    assert first == ([[15, 0], *[[16, 1]] * 4], [1] * 4, [1] * 4, True)
    assert second == ([[25, 0], [26, 2]], [0], [1], False)
    assert [x[3] for x in read(text, *HEATER, "env.kwargs.ends=truncated")] == [False, False]
    with pytest.raises(UsageError, match=r"row 2, the column act .*data\.categories\.act=\[Heat,idle\]"):
        read(text, *HEATER, "env.action_names=[]")
    assert read(text, *HEATER, "data.categories.act=[heat,idle]")[1][1] == [1]
    with pytest.raises(UsageError, match="row 3, the column act holds 2, which is outside"):
        read("e,noise,inside,act,r\na,0,15,1,1\na,0,15,2,1\n", *HEATER)


def test_a_flag_ends_an_episode():
    words = "data.columns={observation:x,action:a,reward:r,terminated:done}"
    found = read("x,a,r,done\n1,on,1,no\n2,off,2,TRUE\n3,on,3,0\n", words)
    assert [episode[1:] for episode in found] == [([1, 0], [1, 2], True), ([1], [3], False)]


def test_bounds_come_from_columns():
    words = "data.columns={observation:x,action:a,reward:r,action_low:lo,action_high:hi}"
    assert read("x,a,r,lo,hi\n1,0.5,1,0,2\n2,3.5,1,3,4\n", words)[0][1] == [0.5, 3.5]
    with pytest.raises(UsageError, match=r"row 3, the column a holds 2\.5, which is outside the bounds of that step"):
        read("x,a,r,lo,hi\n1,0.5,1,0,2\n2,2.5,1,3,4\n3,3.5,1,3,4\n", words)


def test_with_no_env_a_policy_speaks_the_tables_words():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"inside": rng.uniform(10, 30, 400), "shift": rng.choice(["day", "night", "None"], 400)})
    frame["mode"] = rng.choice(["eco", "boost"], 400)
    frame["paid"] = 5.0 * ((frame["mode"] == "boost") == (frame["shift"] == "night"))
    frame.to_csv("log.csv", index_label="case")
    words = "data.columns={episode:case,observation:[inside,shift],action:mode,reward:paid}", "network.hidden=[16]"
    rltrain.train("agent=iql", "data.path=log.csv", *words, "trainer.total_steps=400", "agent.lr=0.01", "run_dir=run")
    policy = rltrain.load_policy("run")
    assert [policy.act([20, "Night"]), policy.act({"shift": "None", "inside": 20})] == ["boost", "eco"]
    with pytest.raises(UsageError, match="shift is 'noon', but the data had only day, night, None"):
        policy.act([20, "noon"])


def test_a_trace_is_a_table_to_learn_from_within_a_limit_and_resumes_exactly(monkeypatch):
    words = [*tiny("dqn", "tests.plants:Heater", 60), "env.metrics.used=sum", SIGNAL_AT]
    rltrain.train(*words, "run_dir=first")
    rltrain.evaluate("first", episodes=20, trace="steps.csv")
    words += ["data.path=steps.csv", "data.columns={episode:episode,action:action,reward:reward}"]
    words += ["trainer.constraints.used.max=2"]
    rltrain.train(*words, "run_dir=whole")
    interrupt(monkeypatch, 40, *words, "run_dir=cut")
    rltrain.train("resume=cut")
    assert same_tensors("whole", "cut")
    Path("steps.csv").write_text(Path("steps.csv").read_text().replace("used", "spent"))
    with pytest.raises(UsageError, match=r"names used, but .* has no such number"):
        rltrain.train(*words)


def test_a_policy_from_a_table_plays_an_env_that_allows_its_actions():
    Path("log.csv").write_text("x,y,v,torque,r\n" + "1,0,0,-0.5,0\n0,1,0,1.5,0\n" * 20)
    words = "agent=bc", "data.path=log.csv", "data.columns={observation:[x,y,v],action:torque,reward:r}"
    rltrain.train(*words, "trainer.total_steps=2", "run_dir=run")
    rltrain.evaluate("run", "env=Pendulum-v1", episodes=1, trace="steps.csv")
    steps = pd.read_csv("steps.csv")
    expected = rltrain.load_policy("run").act(steps.iloc[0])
    assert (len(steps), steps["torque"][0]) == (200, pytest.approx(expected[0]))
    Path("log.csv").write_text(Path("log.csv").read_text().replace("1.5", "2.5"))
    rltrain.train(*words, "trainer.total_steps=2", "run_dir=wide")
    with pytest.raises(UsageError, match="actions or their bounds"):
        rltrain.evaluate("wide", "env=Pendulum-v1")
