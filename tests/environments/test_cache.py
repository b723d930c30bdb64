from padfuzz.environments.cache import Shelf


def test_a_replaced_build_lasts_until_the_next_one(tmp_path, monkeypatch):
    monkeypatch.setenv("PADFUZZ_CACHE", str(tmp_path))
    shelf, builds, left = Shelf("package"), [], []
    for _ in range(3):
        with shelf.locked():
            builds.append(shelf.new_build())
            builds[-1].mkdir()
            shelf.replace("1.0", builds[-1])
        left.append([build.exists() for build in builds])
    assert left == [[True], [True, True], [False, True, True]]
    assert shelf.get("1.0") == builds[-1]
