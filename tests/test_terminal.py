import sys

import numba

from botsieve.cli import terminal


def test_a_terminal_is_told_once_that_code_is_being_compiled(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with terminal.progress():
        double = numba.njit(lambda x: 2 * x)
        assert (double(1), double(1.5)) == (2, 3)
    assert capsys.readouterr().err.count("Compiling") == 1
    with terminal.progress():
        double(2)
    assert not capsys.readouterr().err


def test_without_a_terminal_long_work_is_told_in_plain_lines(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "_PLAIN_EVERY_SECONDS", 0)
    with terminal.progress() as update:
        update(1, 4, 1000)
        update(5, 0, 2000)
    assert capsys.readouterr().err == "1,000 flows, 25%\n2,000 flows\n"


def test_the_bar_claims_no_share_of_a_pipe(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with terminal.progress() as update:
        update(5000, 0, 1000)
        update(9000, 0, 2000)
    shown = capsys.readouterr().err
    assert "2,000 flows" in shown
    assert "%" not in shown
