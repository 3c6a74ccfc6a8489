import pytest
from function import FUNCTION
from pkgfn_sdk import Failure
from pkgfn_sdk.testing import call


def test_refuses_a_forbidden_kind() -> None:
    with pytest.raises(Failure, match="Pod is forbidden"):
        call(FUNCTION, "deploy", {"forbiddenKinds": ["Pod"]}, documents=[{"kind": "Pod"}])
