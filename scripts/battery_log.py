"""Write docs/examples/battery_log.xlsx: twelve weeks of the battery under its rule, as an engineer would keep them."""

import sys
from datetime import datetime, timedelta
from pathlib import Path

from openpyxl import Workbook

EXAMPLES = Path(__file__).absolute().parents[1] / "docs/examples"
WEEKS = 12


def main() -> None:
    sys.path.append(str(EXAMPLES))
    import battery

    env, book = battery.BoundedBattery(pays="saving"), Workbook(write_only=True)
    sheet = book.create_sheet("Log")
    sheet.append(["Battery log, from a simulation of the hand-written rule"])
    sheet.append([])
    sheet.append(["Week", "Time", *battery.INPUTS, "Lowest", "Highest", "Power", "Saving", "Over"])
    for week, start in enumerate(env.first_hours[:: len(env.first_hours) // WEEKS + 1].tolist(), 1):
        (observation, _), is_over = env.reset(options={"start": start}), False
        while not is_over:
            time, action = datetime(2024, 1, 1) + timedelta(hours=env.hour), battery.rule(observation)
            numbers = [*observation, *env.action_bounds(), *action]
            observation, reward, _, is_over, info = env.step(action)
            rounded = [float(f"{number:.4g}") for number in (*numbers, reward)]
            sheet.append([week, time, *rounded, "yes" if info["over"] else "no"])
    book.save(EXAMPLES / "battery_log.xlsx")


if __name__ == "__main__":
    main()
