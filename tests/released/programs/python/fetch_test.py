from function import FUNCTION
from pkgfn_sdk.testing import call


def test_greets_the_world() -> None:
    assert call(FUNCTION, "fetch", {}).tree["greeting.txt"].data == b"Hello, world!\n"
