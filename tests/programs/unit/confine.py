"""Runs a command under the seccomp filter that a systemd unit describes.

Usage: confine.py UNIT kill|refuse COMMAND...

With `refuse`, a call that is not allowed fails, as under systemd. With `kill` it ends the process,
so that none goes unnoticed.
"""

import errno
import mmap
import os
import socket
import subprocess
import sys

import seccomp


def setting(name):
    with open(sys.argv[1]) as unit:
        pairs = (line.strip().partition("=") for line in unit)
        return [value for key, _, value in pairs if key == name]


def expand(name):
    if not name.startswith("@"):
        return {name}
    listing = subprocess.check_output(["systemd-analyze", "syscall-filter", name], text=True)
    members = (line.strip() for line in listing.splitlines()[1:])
    return {call for it in members if it and not it.startswith("#") for call in expand(it)}


def allowed_calls():
    allowed = expand("@default")
    for line in setting("SystemCallFilter"):
        calls = {call for name in line.lstrip("~").split() for call in expand(name)}
        allowed = allowed - calls if line.startswith("~") else allowed | calls
    return allowed


def allowed_arguments():
    """For the calls that other settings narrow: conditions, of which one must hold."""

    def lacks(flag):
        return seccomp.Arg(2, seccomp.MASKED_EQ, flag, 0)

    narrowed = {}
    for line in setting("RestrictAddressFamilies"):
        families = (getattr(socket, name) for name in line.split())
        narrowed["socket"] = [seccomp.Arg(0, seccomp.EQ, it) for it in families]
    if setting("MemoryDenyWriteExecute") == ["yes"]:
        narrowed["mmap"] = [lacks(mmap.PROT_WRITE), lacks(mmap.PROT_EXEC)]
        narrowed["mprotect"] = [lacks(mmap.PROT_EXEC)]
    if setting("RestrictRealtime") == ["yes"]:
        policies = (os.SCHED_OTHER, os.SCHED_BATCH, os.SCHED_IDLE)
        narrowed["sched_setscheduler"] = [seccomp.Arg(1, seccomp.EQ, it) for it in policies]
    return narrowed


def main():
    refusal = seccomp.ERRNO(getattr(errno, setting("SystemCallErrorNumber")[0]))
    rules = seccomp.SyscallFilter(seccomp.KILL_PROCESS if sys.argv[2] == "kill" else refusal)
    narrowed = allowed_arguments()
    for call in allowed_calls():
        # The groups also name the calls of other architectures.
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, call) < 0:
            continue
        for condition in narrowed.get(call, []):
            rules.add_rule(seccomp.ALLOW, call, condition)
        if call not in narrowed:
            rules.add_rule(seccomp.ALLOW, call)
    rules.load()
    os.execv(sys.argv[3], sys.argv[3:])


main()
