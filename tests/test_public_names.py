import pytest

import wakelog
import wakelog.plugin


@pytest.mark.parametrize("package", [wakelog, wakelog.plugin])
def test_each_public_name_can_be_imported(package):
    names = {}
    exec(f"from {package.__name__} import *", names)
    assert not any(type(names[name]) is type(package) for name in package.__all__)
    assert not hasattr(package, "no_such_name")
