from function import FUNCTION
from pkgfn_sdk.testing import call


def test_adds_a_label() -> None:
    rendered = call(FUNCTION, "template", {"labels": {"team": "shop"}}, documents=[{"kind": "Service"}])
    assert rendered.documents()[0]["metadata"]["labels"] == {"team": "shop"}
