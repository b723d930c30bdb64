from padfuzz.environments.cache import PackageCache


def test_a_replaced_build_lasts_until_the_next_one(tmp_path, monkeypatch):
    monkeypatch.setenv("PADFUZZ_CACHE", str(tmp_path))
    cache = PackageCache("package")
    builds = []
    left = []
    for _ in range(3):
        with cache.locked():
            builds.append(cache.new_build())
            builds[-1].mkdir()
            cache.replace("1.0", builds[-1])
        left.append([build.exists() for build in builds])
    assert left == [[True], [True, True], [False, True, True]]
    assert cache.get("1.0") == builds[-1]
