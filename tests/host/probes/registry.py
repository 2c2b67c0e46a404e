"""How a function becomes a node."""

import inspect

NODE_CLASS_MAPPINGS = {}


def node(*returns, **flags):
    """Make a node of a function. A parameter's default gives its widget; one with no default is a link."""

    def register(function):
        kinds = {int: "INT", float: "FLOAT", str: "STRING", bool: "BOOLEAN"}
        inputs = {
            name: ("*",) if p.default is p.empty else (kinds[type(p.default)], {"default": p.default})
            for name, p in inspect.signature(function).parameters.items()
        }
        members = {"INPUT_TYPES": lambda: {"required": inputs}, "run": staticmethod(function)}
        members |= {"RETURN_TYPES": returns, "FUNCTION": "run", "CATEGORY": "tests", **flags}
        NODE_CLASS_MAPPINGS[function.__name__] = type(function.__name__, (), members)

    return register
