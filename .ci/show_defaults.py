"""Make the site's signatures show a default's value, and not its name in elam_cvx.defaults."""

from typing import Any

import griffe

from elam_cvx import defaults


class ShowDefaults(griffe.Extension):
    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        for parameter in func.parameters:
            parameter.default = _value(parameter.default)

    def on_attribute_instance(self, *, attr: griffe.Attribute, **_: Any) -> None:
        attr.value = _value(attr.value)


def _value(default: Any) -> Any:
    module, _, name = str(default).partition(".")
    return repr(getattr(defaults, name)) if module == "defaults" else default
