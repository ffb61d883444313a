import runpy
from pathlib import Path


def test_the_readmes_example_runs(tmp_path):
    readme, script = Path(__file__).parents[2] / "README.md", tmp_path / "example.py"
    script.write_text(readme.read_text(encoding="utf-8").split("```python\n")[1].split("```")[0], encoding="utf-8")
    assert runpy.run_path(str(script))["matrix"].shape == (1000, 1000)
