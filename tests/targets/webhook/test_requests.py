import pytest

URL = "https://receiver.test/hook"


@pytest.mark.parametrize(
    ("field", "body"),
    [
        ("url", {"url": ""}),
        ("url", {"url": "ftp://receiver.test/?hush"}),
        ("url", {"url": "https://me:hush@receiver.test/"}),
        ("url", {"url": "https:///?hush"}),
        ("url", {"url": "https://a..test/"}),
        ("url", {"url": "https://receiver.test:hush/"}),
        ("url", {"url": f"{URL}\r\nhush"}),
        ("url", {"url": f"{URL}?{'hush' * 600}"}),
        ("method", {"url": URL, "method": "CONNECT"}),
        ("method", {"task": "echo", "method": "PUT"}),
        ("headers", {"task": "echo", "headers": {"A": "hush"}}),
        ("headers", {"url": URL, "headers": {"A": "hush\r\nB: c"}}),
        ("headers", {"url": URL, "headers": {"A: hush": ""}}),
        ("headers", {"url": URL, "headers": {"A": "hush", "a": "hush"}}),
        ("headers", {"url": URL, "headers": {"Webhook-Id": "hush"}}),
        ("headers", {"url": URL, "headers": {"A": "hush" * 3000}}),
        ("headers", {"url": URL, "headers": {f"A{n}": "hush" for n in range(21)}}),
        ("headers.A", {"url": URL, "headers": {"A": ["hush"]}}),
        ("then[0].url", {"task": "echo", "then": [{"url": "hush"}]}),
    ],
)
def test_an_error_names_the_field_and_quotes_no_secret(local, field, body):
    response = local.request("POST", "/v1/jobs", body)
    assert response.status == 422
    assert response.json["detail"].startswith(f"{field}: ")
    assert "hush" not in response.text
