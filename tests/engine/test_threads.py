import threading

from treedump.engine.threads import map_blocks


def test_blocks_within_blocks_start_no_more_threads(monkeypatch):
    monkeypatch.setenv("TREEDUMP_THREADS", "3")

    def outer(start, stop):
        return set(map_blocks(lambda *_: threading.get_ident(), 8, 1)) == {threading.get_ident()}

    assert map_blocks(outer, 4, 1) == [True] * 4
