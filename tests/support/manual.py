"""Execution of the shell examples in the manual."""

import re
import shlex
import subprocess

from benchmarks.harness.servers import ROOT, SOILCAL, find_program, make_environment


def run_page(page, directory, start="", before=None, **variables):
    """Run each `sh` block after the text `start`, in one shell that stops at the first failure.

    `before` maps a block's index to the commands that simulate the reader's manual steps.
    """
    find_program("curl"), find_program("jq")
    text = (ROOT / page).read_text()
    blocks = re.findall(r"```sh\n(.*?)```", text[text.index(start) :], re.DOTALL)
    script = f'soilcal() {{ {shlex.join(SOILCAL)} "$@"; }}\n'
    script += "".join((before or {}).get(n, "") + block for n, block in enumerate(blocks))
    env = make_environment() | {"no_proxy": "127.0.0.1"} | variables
    shell = ["bash", "-euo", "pipefail", "-c", script]
    process = subprocess.run(shell, cwd=directory, env=env, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
