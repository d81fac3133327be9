import pytest
from files_agent import ask


@pytest.mark.toolcheck(snapshot=True)
def test_finds_the_budget():
    assert "finance" in ask("Where is the budget?")
