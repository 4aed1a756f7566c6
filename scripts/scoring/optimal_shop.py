"""The shortest schedules of job shops, by OR-Tools. It reads their durations and machines as JSON, and prints JSON."""

import itertools
import json
import sys

from ortools.sat.python import cp_model


def shortest(durations: list[list[int]], machines: list[list[int]]) -> float:
    model, horizon = cp_model.CpModel(), sum(map(sum, durations))
    end = model.new_int_var(0, horizon, "end")
    by_machine: dict[int, list] = {}
    for own_durations, own_machines in zip(durations, machines, strict=True):
        starts = [model.new_int_var(0, horizon, "") for _ in own_durations]
        for (start, following), duration, machine in zip(
            itertools.pairwise([*starts, end]), own_durations, own_machines, strict=True
        ):
            model.add(start + duration <= following)
            by_machine.setdefault(machine, []).append(model.new_fixed_size_interval_var(start, duration, ""))
    for intervals in by_machine.values():
        model.add_no_overlap(intervals)
    model.minimize(end)
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    if solver.solve(model) != cp_model.OPTIMAL:
        sys.exit("OR-Tools proved no optimum.")
    return solver.objective_value


print(json.dumps([shortest(*instance) for instance in json.load(sys.stdin)]))
