from pathlib import Path


def test_the_readmes_example_runs():
    readme = Path(__file__).parents[2].joinpath("README.md").read_text(encoding="utf-8")
    names = {}
    exec(readme.split("```python\n")[1].split("```")[0], names)
    assert names["matrix"].shape == (1000, 1000)
