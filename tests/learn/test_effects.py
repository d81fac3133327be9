import pytest

from otel_toolcheck.learn.effects import name_reads_only


@pytest.mark.parametrize(
    "name",
    [
        *("get_order", "getUserProfile", "web_search", "mcp__github__list_issues", "crm.LookupCustomer", "GET-USER"),
        *("get_refund_status", "search_and_summarize", "check_stock", "calculate", "get_scheduled_transactions"),
    ],
)
def test_names_that_read(name):
    assert name_reads_only(name)


@pytest.mark.parametrize(
    "name",
    [
        *("send_email", "get_or_create_user", "find_and_replace", "mark_read", "check_in_guest", "list_add", "42"),
        *("execute_query", "delete_search_index", "forget_user", "listen", "weather", "check_out", "supprimer"),
    ],
)
def test_names_that_may_write(name):
    assert not name_reads_only(name)
