"""Running compiled programs in an executable of their own, which a sanitizer can watch and an emulator can run."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import torch

from rltrain.kernels.cpu import building
from rltrain.kernels.cpu.codegen import Source
from rltrain.kernels.cpu.plans import Plan
from rltrain.kernels.cpu.steps import Loop
from rltrain.kernels.cpu.tracing import Trace

MAIN = """
#include <stdio.h>
#include <stdlib.h>
template <int COUNT> void run(bool (*program)(char**), const long (&sizes)[COUNT]) {
    char* at[COUNT];
    for (int i = 0; i < COUNT; i++)
        if (posix_memalign((void**)&at[i], 64, sizes[i]) || long(fread(at[i], 1, sizes[i], stdin)) != sizes[i]) abort();
    if (!program(at)) abort();
    for (int i = 0; i < COUNT; i++) fwrite(at[i], 1, sizes[i], stdout), free(at[i]);
}
"""


class Target(NamedTuple):
    compiler: str
    flags: str
    needs: str = ""  # A feature of this CPU, as Linux names it.
    emulator: str = ""

    def why_not(self, folder):
        """Why this machine cannot build or run it, if so."""
        for command in filter(None, [self.compiler, self.emulator]):
            if not shutil.which(command.split()[0]):
                return f"no {command.split()[0]}"
        cpu = Path("/proc/cpuinfo")
        if self.needs and not (cpu.exists() and self.needs in cpu.read_text().split()):
            return f"the CPU has no {self.needs}"
        try:
            self.execute(["int main() {}"], b"", folder)
        except AssertionError as error:
            return f"an empty program fails: {str(error)[:200]}"
        return None

    def execute(self, units, given, folder):
        files = [folder / f"{number}.cpp" for number in range(len(units))]
        for file, text in zip(files, units, strict=True):
            file.write_text(text)
        flags = [*building.FLAGS.split(), *self.flags.split(), "-fno-sanitize-recover=all"]
        _call([*self.compiler.split(), *flags, *files, "-o", folder / "program"], b"")
        return _call([*self.emulator.split(), folder / "program"], given)


class SeparatePlan(Plan):
    """With no arena, so that a sanitizer sees where each temporary ends."""

    def _lay_out_arena(self, trace):
        for step in self.steps:
            for view in (*step.reads, *(step.stored if isinstance(step, Loop) else step.writes)):
                self._places.setdefault(view.storage, (len(self._places), 0))
        # A temporary starts as NaNs, which show if it is read before it is written.
        self.temporaries = [
            _bytes(trace.constants[key]) if key in trace.constants else b"\xff" * trace.sizes[key]
            for key in list(self._places)[len(trace.arguments) :]
        ]
        return 0


def run(programs, target, threads, folder):
    """Each is a function and its tensors, which it changes."""
    plans = [SeparatePlan(Trace(function, [x.clone() for x in tensors])) for function, tensors in programs]
    source = Source(plans, threads)
    blocks, declarations, calls = [], [], []
    for plan, names, (_, tensors) in zip(plans, source.calls, programs, strict=True):
        assert len(names) == 1, f"left to torch: {[call.operation for call in names if not isinstance(call, str)]}"
        blocks.append([*(_bytes(x.untyped_storage()) for x in tensors), *plan.temporaries])
        declarations.append(f'extern "C" bool {names[0]}(char**);')
        calls.append(f"run({names[0]}, {{{', '.join(str(len(block)) for block in blocks[-1])}}});")
    main = "\n".join([MAIN, *declarations, "int main() {", *calls, "}"])
    found = bytearray(target.execute([*source.units, main], b"".join(x for own in blocks for x in own), folder))
    start = 0
    for own, (_, tensors) in zip(blocks, programs, strict=True):
        at = start
        for tensor in tensors:
            tensor.copy_(torch.frombuffer(found[at : at + tensor.nbytes], dtype=tensor.dtype).view(tensor.shape))
            at += tensor.nbytes
        start += sum(map(len, own))


def _bytes(storage):
    return torch.empty(0, dtype=torch.uint8).set_(storage).numpy().tobytes()


def _call(command, given):
    # The leak checker needs ptrace, which containers and emulators lack.
    options = {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "halt_on_error=1 atexit_sleep_ms=0"}
    done = subprocess.run(command, input=given, capture_output=True, env=os.environ | options, timeout=600)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[:4000]
    return done.stdout
